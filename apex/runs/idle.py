"""Overrides that a recipe takes and does not train by. They are not refused, since a grid may share them between
recipes."""

from collections.abc import Iterator, Sequence

from apex.runs.overrides import key_of
from apex.runs.schema import Config

_IN_PLACE_OF_RL = {"apex.runs.stages.StepDpo": "dpo", "apex.runs.stages.ChainSft": "chains.sft"}
_RL = ("rl", "algorithm", "credit")
_SFT = ("batch_size", "decay", "validations_per_epoch", "patience", "tuning", "optimizer")


def in_place_of_rl(config: Config) -> str | None:
    """The section that the planner is trained by, in a recipe that has no RL."""
    return _IN_PLACE_OF_RL.get(config.planner_stage.get("_target_", ""))


def idle_warnings(overrides: Sequence[str], config: Config) -> Iterator[str]:
    keys = list(dict.fromkeys(map(key_of, overrides)))
    for sections, reason in _idle(config, keys):
        if idle := [key for key in keys if any(f"{key}.".startswith(f"{name}.") for name in sections)]:
            yield f"{', '.join(idle)}: {reason}"


def _idle(config: Config, keys: Sequence[str]) -> Iterator[tuple[Sequence[str], str]]:
    if section := in_place_of_rl(config):
        yield _RL, f"no effect, as {config.name} has no RL; its planner is trained by {section}.*"
        yield ("reward", "schedule"), f"only scores the report's episodes, as {config.name} has no RL"
    elif not config.rl.steps and "rl.steps" not in keys:
        yield ("rl", "algorithm"), f"no effect, as {config.name} has rl.steps=0; raise that"
    if config.credit.joint:
        own = ("executor.model", *(f"executor.sft.{key}" for key in _SFT))
        yield own, "no effect, as credit=joint trains one model; set planner.model and planner.sft.*"
