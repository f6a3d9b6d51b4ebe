"""Builds a run's agents and its environment from the config."""

from contextlib import ExitStack
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from transformers.utils import logging as transformers_logging

from apex.agents import ExecutorSettings, Planner, SearchExecutor
from apex.core import Corpus, Engine, Environment, Retriever
from apex.core.errors import require
from apex.models import LanguageModel
from apex.models.loading import pick_device
from apex.runs.folder import RunFolder
from apex.runs.ray_runtime import local_ray
from apex.runs.schema import Config, RuntimeConfig
from apex.runs.targets import Factory, factory


class Parts:
    """Every node is checked when this is made. Models load, and Ray starts, only when first needed."""

    def __init__(self, config: Config, models: RunFolder, index: RunFolder, closing: ExitStack) -> None:
        self._config, self._models, self._index, self._closing = config, models, index, closing
        pick_device(config.runtime.device)
        self._engine = factory("engine", config.engine, ("model",))
        self._environment = factory("environment", config.environment, ("pool",))
        self._pool = factory("runtime.pool", config.runtime.pool, ("executor", "retriever"))
        self.new_retriever = factory("retriever", config.retriever)
        self.own_passages: bool = getattr(self.new_retriever(), "own_passages", False)

    def load(self, name: str | Path, frozen: bool = False) -> LanguageModel:
        return LanguageModel.load(str(name), self._config.runtime.device, frozen, self._config.runtime.precision)

    def engine(self, model: LanguageModel) -> Engine:
        engine: Engine = self._engine(model=model)
        return engine

    def planner(self, model: LanguageModel) -> Planner:
        return Planner(self.engine(model), self._config.planner)

    def trained_planner(self, role: str = "planner") -> Planner:
        return self.planner(self.load(self.trained(role), frozen=True))

    def trained(self, role: str) -> Path:
        path = self._models.model(role)
        require(path.is_dir(), f"{self._models.path}: has no models/{role} yet; finish its `apex train` first")
        return path

    def retriever(self) -> Retriever:
        return _open_retriever(self.new_retriever, self._index.corpus, self._index.index)

    def environment(self, **changes: Any) -> Environment:
        """A new one, which remembers nothing, over the run's one pool of workers."""
        environment: Environment = self._environment(pool=self._workers, **changes)
        return environment

    @cached_property
    def _workers(self) -> Any:
        config = self._config
        executor = partial(_load_executor, self._engine, self.trained("executor"), config.runtime, config.executor)
        retriever = partial(_open_retriever, self.new_retriever, self._index.corpus, self._index.index)
        if config.runtime.ray:
            self._closing.enter_context(local_ray())
        pool = self._pool(executor=executor, retriever=retriever)
        self._closing.callback(pool.close)
        return pool


def starting_model(name: str, role: str) -> str:
    """`name` itself or, if it is an earlier run, that run's model for this role."""
    earlier = RunFolder(Path(name))
    if not earlier.exists:
        return name
    require(earlier.model(role).is_dir(), f"{role}.model: the run in {name} has no models/{role} yet; finish it first")
    return str(earlier.model(role))


def _load_executor(engine: Factory, path: Path, runtime: RuntimeConfig, settings: ExecutorSettings) -> SearchExecutor:
    transformers_logging.disable_progress_bar()
    transformers_logging.set_verbosity_error()
    model = LanguageModel.load(str(path), runtime.device, frozen=True, precision=runtime.precision)
    return SearchExecutor(engine(model=model), settings)


def _open_retriever(new: Factory, corpus: Path, index: Path) -> Retriever:
    retriever: Retriever = new()
    retriever.open(Corpus(corpus), index)
    return retriever
