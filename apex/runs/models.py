"""Where the model of each role is."""

from collections.abc import Mapping
from pathlib import Path

from apex.cluster.engines import EngineMaker
from apex.config.schema import Config, own_sections
from apex.core.errors import require
from apex.runs.export_folder import find_export
from apex.runs.folder import RunFolder

UNTRAINED = "untrained_executor"
"""The role of `executor.model` itself, before any fine-tuning."""


class RunModels:
    """The trained models in a run's folder, but for the roles that are `named` another."""

    def __init__(self, folder: RunFolder, config: Config, named: Mapping[str, str] | None = None) -> None:
        self.folder = folder
        self.named = dict(named or {})
        self._untrained = config.executor.model
        self.trained_with = set(config.sections)
        """The names of the sections and stages that the models are trained with."""
        if folder.begun:
            self.trained_with |= {*own_sections(folder.config()), *folder.manifest()["stages"]}

    def path(self, role: str) -> Path:
        """Return the model that is named for this role, or else its folder in the run, which need not exist yet."""
        if role == UNTRAINED:
            return Path(starting_model(self._untrained, "executor"))
        return Path(self.named.get(role) or self.folder.model(role))

    def trained(self, role: str) -> Path:
        """Return the model of this role, and refuse one that no earlier stage has written."""
        path = self.path(role)
        exists = path != self.folder.model(role) or path.is_dir()
        require(exists, f"{self.folder.path}: has no models/{role}; finish an `apex train` that makes one")
        return path

    def for_engine(self, maker: EngineMaker, role: str) -> Path:
        """Return the folder of the model for an engine, which need not exist if a server has the weights."""
        return self.trained(role) if maker.runs_our_weights else self.folder.model(role)


def starting_model(name: str, role: str) -> str:
    """Return `name` itself or, if it is an earlier run or an export, its model for this role."""
    path = Path(name).expanduser().absolute()
    if RunFolder(path).exists:
        folder = RunFolder(path).model(role)
        require(folder.is_dir(), f"{role}.model: the run in {name} has no models/{role} yet; finish it first")
        return str(folder)
    path = export.path if (export := find_export(name)) else path
    is_export = not (path / "config.json").exists() and (path / role / "prompts.json").is_file()
    return str(path / role) if is_export else name
