"""Turning a config into its list of stages, and finding the settings that none of them uses."""

import difflib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from apex.config.compose import GROUPS, Values, flatten
from apex.config.overrides import key_of
from apex.config.schema import Config
from apex.config.targets import Spec, factory
from apex.core.errors import InputError, require
from apex.runs.stage import EARLIER_STAGES, Stage

_STAGE_KEYS = ("warm_start_stage", "planner_stage")
"""The config keys that hold one stage each, and that `stages` refers to."""


@dataclass(frozen=True)
class StageEntry:
    """A stage, with the config node that made it."""

    stage: Stage
    node: Spec
    section: str = ""
    """The section that brought it, if the config's `stages` did not."""


def list_stages(config: Config, training: bool = True) -> list[StageEntry]:
    """Return the config's `stages` and, when training, those that its sections bring, each in its place."""
    keys = {str(getattr(config, key)): key for key in _STAGE_KEYS}
    listed = [StageEntry(factory(keys.get(str(n), f"stages.{i}"), n)(), n) for i, n in enumerate(config.stages)]
    brought = list(_brought(config)) if training else []
    for entry in (*listed, *brought):
        _check_members(entry.stage)
    names = [entry.stage.name for entry in (*listed, *brought)]
    for entry in sorted(brought, key=lambda entry: bool(getattr(entry.stage, "replaces", ()))):
        if (before := getattr(entry.stage, "before", ())) and not {*before} & {*names}:
            problem = f"the stage {entry.stage.name} comes before {before!r}, and this run has no such stage"
            raise InputError(f"{problem}; make `before` a tuple with one of {', '.join(names)}")
        listed = _placed(entry, listed)
    for position, entry in enumerate(listed):
        _check_reads(entry.stage, config, [earlier.stage.name for earlier in listed[:position]])
    used = {name.partition(".")[0] for entry in listed for name in (*entry.stage.reads, entry.section)}
    for name in config.sections if training else ():
        fix = "leave it out, or choose the recipe that it belongs to"
        require(name in used, f"{name}: no stage of this run reads it; {fix}")
    return listed


def _brought(config: Config) -> Iterator[StageEntry]:
    """Yield the stages of each section that is one or has `stages()`. Any other is built by the stage that reads it."""
    for name, node in (config.sections | ({"controller": config.controller} if config.controller else {})).items():
        section = factory(name, node)
        if hasattr(section.target, "stages"):
            yield from (StageEntry(stage, {"_target_": node["_target_"]}, name) for stage in section().stages())
        elif hasattr(section.target, "run") or hasattr(section.target, "reads"):
            yield StageEntry(section(), node, name)


def _check_members(stage: Stage) -> None:
    """Refuse a stage that lacks a required member, or gives one name where a tuple of names belongs."""
    kind = type(stage).__name__
    for member in ("name", "reads", "check", "run"):
        require(hasattr(stage, member), f"the stage {kind} has no `{member}`; add one")
    for member in ("reads", "before", "replaces"):
        given = getattr(stage, member, ())
        require(not isinstance(given, str), f"the stage {kind}: make `{member}` a tuple, such as ({given!r},)")


def _placed(entry: StageEntry, listed: list[StageEntry]) -> list[StageEntry]:
    """Put a stage where the first of those that it `replaces` stood, or else ahead of those that it comes `before`."""
    replaced, names = getattr(entry.stage, "replaces", ()), [other.stage.name for other in listed]
    if replaced:
        for name in replaced:
            claim, fix = f"{entry.section} replaces the stage {name}", "drop it, or what took that stage out"
            require(name in names, f"{claim}, and this run has only {', '.join(names)}; {fix}")
            rival = listed[names.index(name)].section
            require(not rival, f"{claim}, and {rival} does too; drop one of them")
        at = names.index(replaced[0])
    else:
        ahead_of = {*getattr(entry.stage, "before", ()), "evaluate"}
        at = next((position for position, name in enumerate(names) if name in ahead_of), len(names))
    placed = (*listed[:at], entry, *listed[at:])
    return [other for other in placed if other is entry or other.stage.name not in replaced]


def _check_reads(stage: Stage, config: Config, earlier: Sequence[str]) -> None:
    """Refuse a name in `reads` that is no config key and no earlier stage. A group that is off may be named."""
    values = config.model_dump(exclude={"sections"}) | config.sections
    keys = [key for key, _ in flatten(values)]
    known = {*values, *GROUPS, *earlier, EARLIER_STAGES}
    for name in stage.reads:
        if name not in known and not any(f"{key}.".startswith(f"{name}.") for key in keys):
            close = difflib.get_close_matches(name, [*known, *keys], n=1)
            fix = f"did you mean {close[0]}?" if close else "correct its `reads`"
            problem = f"the stage {stage.name} reads {name!r}, which is no config key and no earlier stage"
            raise InputError(f"{problem}; {fix}")


def unused_settings(config: Config) -> dict[str, str]:
    """Return the sections and keys that make no difference to this run, each with the reason."""
    stages = [entry.stage for entry in list_stages(config)]
    read = {name.partition(".")[0] for stage in stages for name in stage.reads}
    unused = {name: "no stage of this run reads it" for name in ("rl", "credit", "teacher") if name not in read}
    if "rl" in read and not config.rl.steps:
        unused |= {f"rl.{key}": "this run has rl.steps=0" for key in config.rl.known_keys if key != "steps"}
    elif "rl" in read and "rl" not in (keys := {key for stage in stages for key in stage.reads}):
        unused |= dict.fromkeys({f"rl.{key}" for key in config.rl.known_keys} - keys, "no stage of this run reads it")
    if str(config.schedule) not in str(config.reward):
        unused["schedule"] = "no term of this reward follows it"
    for stage in stages:
        unused |= getattr(stage, "ignores", {})
    return unused


def idle_warnings(overrides: Sequence[str], config: Config) -> Iterator[str]:
    """Yield a warning for the overrides that have no effect. A grid may share them between recipes, so they pass."""
    unused, keys = unused_settings(config), list(dict.fromkeys(map(key_of, overrides)))
    if "rl.steps" in keys and "rl" not in unused:  # Whoever turns RL off knows that its settings then have no effect.
        unused = {name: reason for name, reason in unused.items() if not name.startswith("rl.")}
    if reason := unused.get("rl") or unused.get("rl.questions"):
        unused["algorithm"] = reason
    for role, sft in {"planner": config.planner.sft, "executor": config.executor.sft}.items():
        if not sft.epochs and f"{role}.sft.epochs" not in keys:
            unused[f"{role}.sft"] = f"this run has {role}.sft.epochs=0"
    for reason in dict.fromkeys(unused.values()):
        names = tuple(f"{name}." for name, own in unused.items() if own == reason)
        if idle := [key for key in keys if f"{key}.".startswith(names)]:
            yield f"{', '.join(idle)}: no effect, as {reason}"
    scoring = [key for key in keys if key.partition(".")[0] in ("reward", "schedule") and key not in unused]
    if "rl" in unused and scoring:
        yield f"{', '.join(scoring)}: only scores the report's episodes, as this run has no RL"


def used_values(values: Values, config: Config) -> Values:
    """Return the config without what this run does not use, and with its stages by name."""
    listed, unused = list_stages(config), set(unused_settings(config))
    unused |= {key for key in _STAGE_KEYS if all(e.node != values[key] for e in listed)}

    def kept(node: Any, prefix: str) -> Any:
        if not isinstance(node, dict):
            return node
        return {key: kept(inner, f"{prefix}{key}.") for key, inner in node.items() if f"{prefix}{key}" not in unused}

    return dict(kept(values, "")) | {"stages": [entry.stage.name for entry in listed]}
