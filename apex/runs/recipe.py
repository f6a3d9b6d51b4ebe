"""From a config to its list of stages, and to the settings that none of them uses."""

import difflib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from apex.config.compose import GROUPS, Values, flatten
from apex.config.overrides import key_of
from apex.config.schema import Config
from apex.config.targets import Spec, factory
from apex.core.errors import require
from apex.runs.stage import EARLIER_STAGES, Stage


@dataclass(frozen=True)
class Listed:
    """A stage, with the config node that made it."""

    stage: Stage
    node: Spec
    section: str = ""
    """The section that brought it, if the config's `stages` did not."""


def list_stages(config: Config, training: bool = True) -> list[Listed]:
    """Return the config's `stages` and, when training, those that its sections bring, each in its place."""
    keys = {str(node): key for key in ("warm_start_stage", "planner_stage") if (node := getattr(config, key))}
    listed = [Listed(factory(keys.get(str(n), f"stages.{i}"), n)(), n) for i, n in enumerate(config.stages)]
    brought = list(_brought(config)) if training else []
    for entry in sorted(brought, key=lambda entry: bool(getattr(entry.stage, "replaces", ()))):
        listed = _placed(entry, listed)
    for position, entry in enumerate(listed):
        _check_reads(entry.stage, config, [earlier.stage.name for earlier in listed[:position]])
    used = {name.partition(".")[0] for entry in listed for name in (*entry.stage.reads, entry.section)}
    for name in config.sections.keys() - used if training else ():
        require(False, f"{name}: no stage of this run reads it; leave it out, or choose the recipe that it belongs to")
    return listed


def _brought(config: Config) -> Iterator[Listed]:
    """A section may be a stage itself, or have `stages()`. Any other is built by the stage that reads it."""
    for name, node in (config.sections | ({"controller": config.controller} if config.controller else {})).items():
        section = factory(name, node)
        if hasattr(section.target, "stages"):
            yield from (Listed(stage, {"_target_": node["_target_"]}, name) for stage in section().stages())
        elif hasattr(section.target, "run"):
            yield Listed(section(), node, name)


def _placed(entry: Listed, listed: list[Listed]) -> list[Listed]:
    """Put a stage where the first of those that it `replaces` stood, or else ahead of those that it comes `before`."""
    replaced, names = getattr(entry.stage, "replaces", ()), [other.stage.name for other in listed]
    for name in replaced[:1]:
        rival = listed[names.index(name)].section if name in names else "this run has no such stage"
        require(
            not rival,
            f"{entry.section} replaces the stage {name}, and {rival}{' does too' * (name in names)}; drop one of them",
        )
    ahead_of = {*replaced[:1]} or {*getattr(entry.stage, "before", ()), "evaluate"}
    at = next((position for position, name in enumerate(names) if name in ahead_of), len(names))
    return [
        other for other in (*listed[:at], entry, *listed[at:]) if other is entry or other.stage.name not in replaced
    ]


def _check_reads(stage: Stage, config: Config, earlier: Sequence[str]) -> None:
    """A section that is off may be read too, since another run may have it."""
    values = config.model_dump(exclude={"sections"}) | config.sections
    keys = [key for key, _ in flatten(values)]
    known = {*values, *GROUPS, *earlier, EARLIER_STAGES}
    for name in stage.reads:
        close = difflib.get_close_matches(name, [*known, *keys], n=1) if name not in known else []
        require(
            name in known or any(f"{key}.".startswith(f"{name}.") for key in keys),
            f"the stage {stage.name} reads {name!r}, which is no config key and no earlier stage; "
            + (f"did you mean {close[0]}?" if close else "correct its `reads`"),
        )


def unused_settings(config: Config) -> dict[str, str]:
    """Return the sections and keys that make no difference to this run, each with the reason."""
    stages = [entry.stage for entry in list_stages(config)]
    read = {name.partition(".")[0] for stage in stages for name in stage.reads}
    unused = {name: "no stage of this run reads it" for name in ("rl", "credit", "teacher") if name not in read}
    if "rl" in read and not config.rl.steps:
        unused |= {f"rl.{key}": "this run has rl.steps=0" for key in _rl_keys(config) if key != "steps"}
    if str(config.schedule) not in str(config.reward):
        unused["schedule"] = "no term of this reward follows it"
    for stage in stages:
        unused |= getattr(stage, "ignores", {})
    return unused


def _rl_keys(config: Config) -> set[str]:
    return {*vars(config.rl), *config.rl.advantage, *config.rl.loss} - {"_target_"}


def idle_warnings(overrides: Sequence[str], config: Config) -> Iterator[str]:
    """Yield a warning for the overrides that have no effect. A grid may share them between recipes, so they pass."""
    unused, keys = unused_settings(config), list(dict.fromkeys(map(key_of, overrides)))
    if "rl.steps" in keys and "rl" not in unused:  # Whoever turns RL off knows that its settings then rest.
        unused = {name: reason for name, reason in unused.items() if not name.startswith("rl.")}
    if reason := unused.get("rl") or unused.get("rl.loss"):
        unused["algorithm"] = reason
    for reason in dict.fromkeys(unused.values()):
        names = tuple(f"{name}." for name, own in unused.items() if own == reason)
        if idle := [key for key in keys if f"{key}.".startswith(names)]:
            yield f"{', '.join(idle)}: no effect, as {reason}"


def used_values(values: Values, config: Config) -> Values:
    """Return the config without what this run does not use, and with its stages by name."""
    listed, unused = list_stages(config), set(unused_settings(config))
    unused |= {key for key in ("warm_start_stage", "planner_stage") if all(e.node != values[key] for e in listed)}

    def kept(node: Any, prefix: str) -> Any:
        if not isinstance(node, dict):
            return node
        return {key: kept(inner, f"{prefix}{key}.") for key, inner in node.items() if f"{prefix}{key}" not in unused}

    return dict(kept(values, "")) | {"stages": [entry.stage.name for entry in listed]}
