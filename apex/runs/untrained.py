"""Evaluating models by their names, with no run behind them. No weights are copied."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from transformers import AutoConfig

from apex.config.compose import Values, compose
from apex.config.overrides import key_of
from apex.config.schema import Config, validate
from apex.config.targets import factory
from apex.core import Splits
from apex.core.errors import require
from apex.core.hashing import digest
from apex.models.loading import pretrained
from apex.runs import inputs
from apex.runs.folder import RunFolder, result_settings
from apex.runs.implied import with_implied_groups
from apex.runs.pipeline import open_run, run_stages
from apex.runs.recipe import list_stages
from apex.runs.trained import EVAL_STAGES, TRAINING_ONLY

log = logging.getLogger(__name__)
_MODELS = ("planner.model", "executor.model")


def config(overrides: Sequence[str], config_dir: Path | None = None) -> Values:
    """Return the config of an evaluation. One model that is named alone, or one server, has both roles."""
    given = {key_of(text): text.partition("=")[2] for text in overrides}
    named = [given[key] for key in _MODELS if key in given]
    chosen = named or given.keys() & {"planner", "executor", "experiment", "engine.url", "planner_engine.url"}
    require(chosen, "give a trained run, as run=DIR, or a model, as planner.model=NAME")
    for key in given.keys() - _MODELS:
        idle = f"{key}.".startswith(tuple(f"{name}." for name in TRAINING_ONLY))
        require(not idle, f"{key} only acts in `apex train`; leave it out")
    server_plans = "engine.url" in given and not given.keys() & {"planner.model", "planner_engine"}
    served = {"planner": server_plans or "planner_engine.url" in given, "executor": "engine.url" in given}
    implied = [f"{role}=few_shot" for role, is_served in served.items() if is_served and role not in given]
    if named:
        unnamed = (r for r in served if f"{r}.model" not in given and given.get(r, "chat") in ("chat", "few_shot"))
        implied += [f"{role}.model={named[0]}" for role in unnamed if not served[role]]
    values = compose(with_implied_groups([*implied, *overrides], config_dir, "few_shot"), config_dir)
    values = {name: node for name, node in values.items() if name in Config.model_fields}
    values |= {"stages": EVAL_STAGES} | ({"planner_engine": values["engine"]} if server_plans else {})
    values["evaluation"] |= {"rows": {}, "rewards": False}
    values["data"] |= dict.fromkeys(values["data"].keys() & {"train", "val", "weights"})
    return values


def evaluate(values: Values, command: Sequence[str] = ()) -> RunFolder:
    """Answer the eval sets of what `config` returned, and return the folder of that evaluation."""
    settings = validate(values)
    stages = list_stages(settings, training=False)
    splits: Splits = replace(factory("data", settings.data)().load(), train=(), val=())
    models = inputs.starting_models(settings, ())
    splits = replace(splits, sources=(*splits.sources, *inputs.weight_files(settings, models)))
    folder = RunFolder(Path(settings.out or f"runs/eval-{digest(result_settings(values), 8)}"))
    with open_run(values, stages, folder, splits, folder, inputs.seen_before(models)) as run:
        engines = {"planner": run.resources.planner_engine, "executor": run.resources.executor_engine}
        for role, engine in engines.items() if run.pending else ():
            name = str(run.resources.engine_model(engine, role))
            if engine.runs_our_weights:
                log.info("%s: %s", role, name)
                pretrained(AutoConfig, name)
            engine.check(name)
        run.command.extend(command)
        run_stages(run)
    return folder
