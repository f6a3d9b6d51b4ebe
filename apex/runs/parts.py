"""Builds a run's agents and its environment from the config."""

import inspect
import logging
import sys
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from apex.agents import ExecutorSettings, LearnedController, Planner, SearchExecutor
from apex.core import Corpus, Engine, Environment, InputError, Retriever
from apex.core.errors import require
from apex.core.hashing import digest
from apex.core.storage import link
from apex.models import LanguageModel
from apex.models.loading import pick_device
from apex.models.text import TextCodec
from apex.runs.cluster import Cluster
from apex.runs.demand import Demand
from apex.runs.engines import EngineMaker, RayEngine
from apex.runs.folder import RunFolder
from apex.runs.schema import Config
from apex.runs.targets import Factory, factory

log = logging.getLogger(__name__)
T = TypeVar("T")
_TORCH = {"_target_": "apex.models.TorchEngine"}


class Parts:
    """Every node is checked when this is made. Models load, and Ray starts, only when first needed."""

    def __init__(self, config: Config, models: RunFolder, own: RunFolder, closing: ExitStack) -> None:
        """`own` has the index, and is the folder that a cluster's nodes share."""
        self._config, self._models, self._own, runtime = config, models, own, config.runtime
        if not runtime.address:
            pick_device(runtime.device)
        maker = partial(EngineMaker.of, device=runtime.device, precision=runtime.precision)
        self.executor_engine = maker("engine", config.engine)
        default = config.engine if self.executor_engine.runs_our_weights else _TORCH
        self.planner_engine = maker("planner_engine", config.planner_engine or default)
        require(self.planner_engine.runs_our_weights, "planner_engine must run the run's own model; use torch or vllm")
        self._environment = factory("environment", config.environment, ("pool",))
        self._pool = factory("runtime.pool", runtime.pool, ("executor", "retriever", "places"))
        self.new_retriever = factory("retriever", config.retriever)
        self.own_passages: bool = getattr(self.new_retriever(), "own_passages", False)

        in_place = self.planner_engine.wraps_a_model and not (runtime.trainers or config.rl.overlap)
        engines = int(bool(runtime.trainers or runtime.ray) and not in_place)
        engines = engines if runtime.engines is None else runtime.engines
        self.samples_in_place = in_place and not engines
        """Whether RL samples from the weights that it trains, and not from a copy."""
        seated = runtime.ray and "places" in inspect.signature(self._pool.target).parameters
        actors = self._pool.arguments.get("actors", 1) if seated else 0
        self._pools, self._engines = ExitStack(), ExitStack()
        self._open_pool: Any = None
        self._open_planner: tuple[str, Planner] | None = None
        ray = closing.enter_context(ExitStack())
        self.cluster = Cluster(runtime, Demand(runtime.trainers, engines, actors, runtime.placement == "apart"), ray)
        closing.callback(self._close)
        self.executor_engine, self.planner_engine = (
            replace(each, sharers=self.cluster.demand.sharers) for each in (self.executor_engine, self.planner_engine)
        )

    def load(self, name: str) -> LanguageModel:
        return LanguageModel.load(name, self._config.runtime.device, False, self._config.runtime.precision)

    def engine(self, maker: EngineMaker, name: str | Path, lora_rank: int = 0) -> Engine:
        """Over that model. There is one at a time: it lasts until the next, or the end of the stage."""
        self._close_engine()
        if self.cluster.demand.engines and maker.runs_our_weights:
            new = partial(maker, self.visible(name), lora_rank)
            engine: Engine = RayEngine(new, TextCodec.load(str(name)), self.cluster.seats().engines)
        else:
            engine = maker(str(name), lora_rank)
        self._engines.callback(getattr(engine, "close", lambda: None))
        return engine

    def trained_planner(self, role: str = "planner") -> Planner:
        if self._open_planner is None or self._open_planner[0] != role:
            engine = self.engine(self.planner_engine, self.trained(role))
            self._open_planner = role, Planner(engine, self._config.planner)
        return self._open_planner[1]

    def trained(self, role: str) -> Path:
        path = self._models.model(role)
        if role != "executor" or self.executor_engine.runs_our_weights:
            require(path.is_dir(), f"{self._models.path}: has no models/{role}; finish an `apex train` that makes one")
        return path

    def visible(self, name: str | Path) -> str:
        """A model's name or folder, as every node can open it."""
        path = Path(name).absolute()
        if not self._config.runtime.address or not path.is_dir() or path.is_relative_to(self._own.path):
            return str(name)
        if not (shared := self._own.scratch / digest(str(path))).exists():
            link(path, shared)
        return str(shared)

    def retriever(self) -> Retriever:
        return _open_retriever(self.new_retriever, self._own.corpus, self._own.index)

    def environment(self, **changes: Any) -> Environment:
        """A new one, which remembers nothing, over the run's one pool of workers."""
        if self._open_pool is None:
            self._open_pool = self._new_pool()
            self._pools.callback(self._open_pool.close)
        environment: Environment = self._environment(pool=self._open_pool, **changes)
        return environment

    def surviving(self, stage: str, work: Callable[[], T]) -> T:
        """Do a stage's work, and begin it again, which resumes it, if a worker or a node is lost."""
        restarts = self._config.runtime.restarts
        while True:
            try:
                return work()
            except Exception as error:
                if not _is_loss(error):
                    raise
                reason = str(error).strip().rpartition("\n")[2][:300] or type(error).__name__
                if not restarts:
                    raise InputError(
                        f"{stage}: a worker failed {self._config.runtime.restarts + 1} times ({reason}); Ray's logs "
                        "say more. The same command resumes, and runtime.restarts allows more tries"
                    ) from error
                log.warning("%s: a worker failed (%s); going on from the last checkpoint", stage, reason)
                restarts -= 1
                self._close()
                self.cluster.start_over()
            finally:
                self._close_engine()

    def _new_pool(self) -> Any:
        config = self._config
        controller = LearnedController.load(self.trained("controller")) if config.controller else None
        folder = self.visible(self.trained("executor"))
        executor = partial(_load_executor, self.executor_engine, folder, config.executor, controller)
        retriever = partial(_open_retriever, self.new_retriever, self._own.corpus, self._own.index)
        if config.runtime.ray:
            self.cluster.connect()
        seated = {"places": self.cluster.seats().actors} if self.cluster.demand.actors else {}
        return self._pool(executor=executor, retriever=retriever, **seated)

    def _close_engine(self) -> None:
        self._open_planner = None
        self._engines.close()

    def _close(self) -> None:
        self._close_engine()
        self._open_pool = None
        self._pools.close()


def starting_model(name: str, role: str) -> str:
    """`name` itself or, if it is an earlier run, that run's model for this role."""
    earlier = RunFolder(Path(name))
    if not earlier.exists:
        return name
    require(earlier.model(role).is_dir(), f"{role}.model: the run in {name} has no models/{role} yet; finish it first")
    return str(earlier.model(role))


def _is_loss(error: Exception) -> bool:
    """An exception in an actor's own code would only come again. Ray Train's cannot be told from a lost peer's."""
    if "ray.train" in sys.modules and isinstance(error, sys.modules["ray.train"].TrainingFailedError):
        return True
    kinds = sys.modules["ray"].exceptions if "ray" in sys.modules else None
    return kinds is not None and isinstance(error, kinds.RayError) and not isinstance(error, kinds.RayTaskError)


def _load_executor(
    engine: EngineMaker, folder: str, settings: ExecutorSettings, controller: LearnedController | None
) -> SearchExecutor:
    return SearchExecutor(engine(folder), settings, controller)


def _open_retriever(new: Factory, corpus: Path, index: Path) -> Retriever:
    retriever: Retriever = new()
    retriever.open(Corpus(corpus), index)
    return retriever
