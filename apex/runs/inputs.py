"""The models that a run starts from: their names, their files, and what they were trained on."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

from apex.config.compose import Values, flatten
from apex.config.overrides import within
from apex.config.schema import Config
from apex.config.targets import factory
from apex.core import InputError, Source
from apex.io.storage import file_sha256
from apex.models.adapters import find_adapter
from apex.models.loading import read_config
from apex.runs.method_context import PLANNERS
from apex.runs.model_card import trained_keys
from apex.runs.models import starting_model
from apex.runs.recipe import StageEntry
from apex.runs.untaught import require_taught_planner

Start = tuple[str, str]
"""The config section that names a model, and the model's folder or its name on the hub."""
_FREE_FORM = ("request", "options", "template", "wandb", "fields", "corpus_fields")
"""The keys whose contents are passed on as they are."""


def check_model_names(values: Values, unused: Collection[str] = ()) -> None:
    """Refuse a `model` that does not exist, outside the `unused` keys. Only its config is read."""
    engines = {"planner.model": values.get("planner_engine") or {}, "executor.model": values["engine"]}
    for key, name in _model_names(values):
        if within(key, unused) or "url" in engines.get(key, {}):
            continue
        model = starting_model(name, key.partition(".")[0]) if key in engines else name
        try:
            if key in engines or not Path(model).is_dir():  # Another part knows best what its folder should hold.
                read_config(model)
        except InputError as error:
            raise InputError(f"{key}: {error}") from error


def _model_names(node: Any, prefix: str = "") -> Iterator[tuple[str, str]]:
    """Yield each `model` with its key, but not a server's or that of a user's own part, which may mean anything."""
    if isinstance(node, dict):
        is_ours = str(node.get("_target_", "apex.")).startswith(("apex.", "envs.", "rewards."))
        if isinstance(node.get("model"), str) and is_ours and "url" not in node:
            yield f"{prefix}model", node["model"]
        for name, inner in node.items():
            if name not in _FREE_FORM and (is_ours or "_target_" in str(inner)):
                yield from _model_names(inner, f"{prefix}{name}.")


def check_planner(config: Config, named: Collection[str]) -> None:
    """Refuse a method that needs plans, if the planner is among the `named` roles and was never taught to write any."""
    if "planner" in named and PLANNERS & {*getattr(factory("method.agent", config.method.agent)(), "uses", ())}:
        require_taught_planner(config, f"method={config.method.name} needs plans")


def starting_models(config: Config, stages: Sequence[StageEntry]) -> list[Start]:
    """Return the models that a run starts from: the planner's, the executor's, and any stage's `model`."""
    named = [("planner", "planner", config.planner.model), ("executor", "executor", config.executor.model)]
    named += [(e.section, e.stage.name, m) for e in stages if isinstance(m := getattr(e.stage, "model", None), str)]
    return [(section, starting_model(name, role)) for section, role, name in named]


def seen_before(models: Sequence[Start]) -> frozenset[str]:
    """Return the hashes of what these models were trained on."""
    return frozenset[str]().union(*map(trained_keys, {model for _, model in models}))


def reward_models(config: Config) -> list[Start]:
    """Return the folders of the models behind the reward."""
    names = dict.fromkeys(Path(str(name)) for key, name in flatten(config.reward) if key.endswith(".model"))
    return [("reward", str(folder)) for name in names for folder in (name, *sorted(name.glob("models/*")))]


def weight_files(models: Sequence[Start]) -> Iterator[Source]:
    """Yield the weights of those models that are in folders."""
    folders = [(section, Path(model).absolute()) for section, model in models]
    adapters = [(section, find_adapter(str(folder))) for section, folder in folders if folder.is_dir()]
    for section, folder in folders + [(section, Path(adapter.base)) for section, adapter in adapters if adapter]:
        yield from (Source(str(path), section, file_sha256(path), 0) for path in sorted(folder.glob("*.safetensors")))
