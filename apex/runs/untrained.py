"""Evaluating models by their names, with no run behind them. No weights are copied."""

from collections.abc import Sequence
from pathlib import Path

from apex.config.compose import Values
from apex.config.overrides import key_of, quote, within
from apex.config.schema import Config, validate
from apex.config.scope import refuse_idle, refuse_without_corpus
from apex.config.targets import factory
from apex.config.trust import TRAINING_PARTS
from apex.core.errors import require
from apex.runs import inputs
from apex.runs.folder import RunFolder
from apex.runs.implied import ROLES, configure, named_models, planning_groups
from apex.runs.model_card import read_settings
from apex.runs.models import starting_model
from apex.runs.stored import EVAL_STAGES, Models, is_served
from apex.runs.trained import run_on_eval_data


def config(overrides: Sequence[str], config_dir: Path | None = None) -> Values:
    """Return the config of an evaluation. One model that is named alone, or one server, has both roles."""
    given = {key_of(text): text.partition("=")[2] for text in overrides}
    named = named_models(overrides)
    chosen = named or given.keys() & {"planner", "executor", "experiment", "engine.url", "planner_engine.url"}
    require(chosen, "give a trained run, as run=DIR, or a model, as planner.model=NAME")
    refuse_idle(overrides, "eval")
    server_plans = "engine.url" in given and not given.keys() & {"planner.model", "planner_engine"}
    served = {"planner": server_plans or "planner_engine.url" in given, "executor": "engine.url" in given}
    implied = [f"{role}=few_shot" for role in ROLES if served[role] and role not in given]
    for role, name in named.items():
        other = ROLES[role == "planner"]
        if other not in named and not served[other] and given.get(other, "chat") in ("chat", "few_shot"):
            implied.append(f"{other}.model={quote(_partner(name, other))}")
        else:
            require(not served[role], f"{role}.model has no effect, as a server has that role; leave it out")
    if "experiment" not in given and (planner := named_models([*implied, *overrides]).get("planner")):
        implied += [text for text in planning_groups(planner) if key_of(text) not in given]
    values = configure([*implied, *overrides], config_dir, "few_shot")
    refuse_without_corpus(overrides, values["data"].get("corpus"))
    values = {name: node for name, node in values.items() if name in Config.model_fields}
    values |= {"stages": EVAL_STAGES} | ({"planner_engine": values["engine"]} if server_plans else {})
    asked = [key for key in given if within(key, ["evaluation.rows"])]
    rows = values["evaluation"]["rows"].items()
    rows = {name: row for name, row in rows if any(within(key, [f"evaluation.rows.{name}"]) for key in asked)}
    values["evaluation"] |= {} if "evaluation.rows" in given else {"rows": rows}
    values["evaluation"] |= {} if "evaluation.rewards" in given else {"rewards": False}
    values["data"] |= dict.fromkeys(values["data"].keys() & {"train", "val", "weights"})
    return values


def evaluate(values: Values, command: Sequence[str] = ()) -> RunFolder:
    """Answer the eval sets of what `config` returned, and return the folder of that evaluation."""
    settings = validate(values)
    inputs.check_model_names(values, TRAINING_PARTS)
    named = {role: starting_model(values[role]["model"], role) for role in ROLES if not is_served(values, role)}
    inputs.check_planner(settings, named)
    return run_on_eval_data(values, factory("data", settings.data)().load(), Models(None, named), "eval", command)


def _partner(name: str, role: str) -> str:
    """Return the model for the role that is not named: the one trained beside the named model, or else that itself."""
    beside = Path(name).absolute().parent / role
    was_trained_apart = (settings := read_settings(name)) and role not in settings
    return str(beside) if was_trained_apart and beside.is_dir() and role in read_settings(str(beside)) else name
