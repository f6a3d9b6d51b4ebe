"""The models that a run starts from: their files, which are among its inputs, and what they were trained on."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from apex.config.compose import flatten
from apex.config.schema import Config
from apex.core import Source
from apex.io.storage import file_sha256, model_folder
from apex.models.adapters import find_adapter
from apex.runs.folder import RunFolder
from apex.runs.recipe import StageEntry

_Start = tuple[str, str, str]
"""The config section that names a model, the model's role, and its name."""


def starting_models(config: Config, stages: Sequence[StageEntry]) -> list[_Start]:
    """Return the models that a run starts from: the planner's, the executor's, and any stage's `model`."""
    own = [(e.section, e.stage.name, name) for e in stages if isinstance(name := getattr(e.stage, "model", None), str)]
    return [("planner", "planner", config.planner.model), ("executor", "executor", config.executor.model), *own]


def seen_before(models: Sequence[_Start]) -> frozenset[str]:
    """Return the hashes of what the earlier runs among these were trained on."""
    paths = [Path(name) for _, _, name in models]
    runs = [RunFolder(path.parents[1] if path.parent.name == "models" else path) for path in paths]
    return frozenset[str]().union(*(run.trained_keys() for run in runs if run.trained_on.is_file()))


def weight_files(config: Config, models: Sequence[_Start]) -> Iterator[Source]:
    """Yield the weights of those models that are in folders, and of the models behind the reward."""
    folders = [(section, model_folder(name, role)) for section, role, name in models]
    for name in dict.fromkeys(str(name) for key, name in flatten(config.reward) if key.endswith(".model")):
        folders += [("reward", folder) for folder in (Path(name), *sorted(Path(name).glob("models/*")))]
    adapters = [(section, find_adapter(str(folder))) for section, folder in folders if folder.is_dir()]
    for section, folder in folders + [(section, Path(adapter.base)) for section, adapter in adapters if adapter]:
        yield from (Source(str(path), section, file_sha256(path), 0) for path in sorted(folder.glob("*.safetensors")))
