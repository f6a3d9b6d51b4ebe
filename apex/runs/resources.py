"""Building a run's engines, agents and environments from its config."""

import logging
from collections.abc import Callable, Collection, Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, cast

from transformers import AutoConfig

from apex.agents import Planner, StepwisePlanner
from apex.agents.controller import LearnedController
from apex.agents.plan_format import PlanParser
from apex.cluster.actors import Actors, HostedPart
from apex.cluster.engines import EngineMaker
from apex.cluster.placement import Cluster
from apex.cluster.ray_engine import RayEngine
from apex.cluster.resource_request import ResourceRequest
from apex.config.schema import Config, own_sections
from apex.config.targets import Spec, factory
from apex.core import Engine, Environment, Retriever, ScoringEngine
from apex.core.errors import require
from apex.core.hashing import digest
from apex.core.protocols import let_sleep
from apex.io.storage import link
from apex.models import LanguageModel
from apex.models.language_model import Precision
from apex.models.loading import pick_device, pretrained
from apex.models.text import TextCodec
from apex.runs.device import find_device
from apex.runs.folder import RunFolder
from apex.runs.worker_parts import load_executor, load_sieve, open_retriever

log = logging.getLogger(__name__)
_TORCH = {"_target_": "apex.models.TorchEngine"}
_RAY_POOL = "envs.RayPool"
_SIEVE_TAKES = ("engine", "folder")


class RunResources:
    """The builder of a run's engines, planners, retrievers and environments.

    Every node is checked when this is made. Models load, and Ray starts, only when first needed.
    """

    def __init__(
        self,
        config: Config,
        models: RunFolder,
        own: RunFolder,
        closing: ExitStack,
        named: Mapping[str, str] | None = None,
    ) -> None:
        """`models` holds the trained models, but for the roles that are `named` another.

        `own` holds the index, and is shared by a cluster's nodes.
        """
        self._config, self.models, self.own, runtime = config, models, own, config.runtime
        self.named = dict(named or {})
        self.precision_setting = runtime.precision
        """`runtime.precision` as the user gave it, which may be `auto`."""
        self._precision = runtime.precision
        on_gpus = runtime.device != "cpu" if runtime.address else pick_device(runtime.device).type != "cpu"
        self.batch_questions = config.evaluation.batch_questions or (2048 if on_gpus else 256)
        """How many questions are answered at once."""
        maker = partial(EngineMaker.of, device=runtime.device, precision=runtime.precision)
        self.executor_engine = maker("engine", config.engine)
        default = config.engine if self.executor_engine.runs_our_weights else _TORCH
        self.planner_engine = maker("planner_engine", config.planner_engine or default)
        parser = config.planner.parser
        self.plan_parser: PlanParser | None = (
            factory("planner.parser", parser, positional=1).bound() if parser else None
        )
        self.small_engine = maker("engine", _TORCH)
        self._sieves = {name: factory(f"sieves.{name}", spec, _SIEVE_TAKES) for name, spec in config.sieves.items()}
        unset = config.environment.get("batch_size", 0) is None
        environment = config.environment | ({"batch_size": 1024} if unset and on_gpus else {})
        self._environment = factory("environment", environment, ("pool",))
        self._pool = factory("runtime.pool", runtime.pool, ("executor", "retriever", "places"))
        self.new_retriever = factory("retriever", config.retriever)
        self.own_passages: bool = getattr(self.new_retriever(), "own_passages", False)

        in_place = self.planner_engine.wraps_a_model and not (runtime.trainers or config.rl.overlap)
        engines = int(bool(runtime.trainers or runtime.ray) and not in_place)
        engines = engines if runtime.engines is None else runtime.engines
        self.samples_in_place = in_place and not engines
        """Whether RL samples from the weights that it trains, and not from a copy."""
        placed = runtime.ray and self._pool.takes("places")
        actors = self._pool.arguments.get("actors", 1) if placed else 0
        self._pools, self._engines = ExitStack(), ExitStack()
        self._open_pool: tuple[str, Any] | None = None
        self._open_planner: tuple[str, Engine] | None = None
        self._open_engine: Engine | None = None
        self._helpers: dict[str, Actors] = {}
        self.trained_with = set(config.sections)
        """The names of the sections and stages that the models are trained with."""
        if models.begun:
            self.trained_with |= {*own_sections(models.config()), *models.manifest()["stages"]}
        request = ResourceRequest(
            runtime.trainers, engines, actors, runtime.placement == "apart", runtime.tensor_parallel
        )
        self.cluster = Cluster(runtime, request, closing.enter_context(ExitStack()))
        closing.callback(self._close)  # Engines and pools close before Ray does.
        self.executor_engine = self.executor_engine.placed(request, in_an_actor=bool(actors))
        self.planner_engine = self.planner_engine.placed(request, in_an_actor=bool(engines))

    def choose_precision(self, earlier: str | None = None) -> Precision:
        """Say which device computes, and fix the precision of every model, wherever it is loaded.

        `auto` stands for the `earlier` precision of a run that resumes, and else for what suits the device.
        """
        device = find_device(self._config.runtime, self.cluster)
        if self._precision == "auto":
            self._precision = cast(Precision, earlier or device.precision)
        self.executor_engine = replace(self.executor_engine, precision=self._precision)
        self.planner_engine = replace(self.planner_engine, precision=self._precision)
        self.small_engine = replace(self.small_engine, precision=self._precision)
        log.info("device: %s, in %s", device.name, self._precision)
        return self._precision

    def check_engines(self, roles: Collection[str]) -> None:
        """Refuse a model or a server that cannot answer in one of these roles."""
        for role in roles:
            maker = self.planner_engine if role == "planner" else self.executor_engine
            name = str(self.engine_model(maker, role))
            if maker.runs_our_weights:
                log.info("%s: %s", role, name)
                pretrained(AutoConfig, name)
            maker.check(name)

    def load(self, name: str) -> LanguageModel:
        """Load a model for training, on the run's device and in its precision."""
        return LanguageModel.load(name, self._config.runtime.device, False, self._precision)

    def engine(self, maker: EngineMaker, name: str | Path, lora_rank: int = 0) -> Engine:
        """Open an engine over a model, and close the one before. It lasts until the end of the stage at most."""
        self.close_engine()
        if self.cluster.request.engines and maker.runs_our_weights:
            new = partial(maker, self.visible(name), lora_rank)
            engine: Engine = RayEngine(new, TextCodec.load(str(name)), self.cluster.placement().engines)
        else:
            engine = replace(maker, sleeps=False)(str(name), lora_rank)
        self._open_engine = engine
        self._engines.callback(getattr(engine, "close", lambda: None))
        return engine

    def planner(self, role: str = "planner") -> Planner:
        """Return the trained model of this role as a planner that writes whole plans."""
        whole = self._config.stepwise is None
        require(whole, f"{self.models.path}: its planner asks step by step, and writes no whole plan; give another run")
        return Planner(self.planning_engine(role), self._config.planner, self.plan_parser)

    def stepwise_planner(self, role: str = "planner") -> StepwisePlanner:
        """Return the trained model of this role as a planner that asks step by step."""
        assert self._config.stepwise
        return StepwisePlanner(cast(ScoringEngine, self.planning_engine(role)), self._config.stepwise)

    def scoring_engine(self, folder: str | Path) -> ScoringEngine:
        """Load a further model, such as a judge or a reranker, beside the planner. On a cluster, a worker runs it."""
        if not self._config.runtime.address:
            return cast(ScoringEngine, self.small_engine(str(folder)))
        new, codec = partial(self.small_engine, self.visible(folder)), TextCodec.load(str(folder))
        return cast(ScoringEngine, self._helped(str(folder), new, ("generate", "score"), codec))

    def hosted(self, key: str, spec: Spec, methods: Collection[str], built: object = None) -> Any:
        """Return the part of a config node, which may be `built`. On a cluster, a worker runs these methods of it."""
        node = factory(key, spec)
        part = node() if built is None else built
        return self._helped(key, node, methods, part) if self._config.runtime.address else part

    def trained(self, role: str) -> Path:
        """Return the model that is named for this role, or else the folder that an earlier stage has written."""
        if role in self.named:
            return Path(self.named[role])
        path = self.models.model(role)
        require(path.is_dir(), f"{self.models.path}: has no models/{role}; finish an `apex train` that makes one")
        return path

    def engine_model(self, maker: EngineMaker, role: str) -> Path:
        """Return the folder of the model for an engine, which need not exist if a server has the weights."""
        return self.trained(role) if maker.runs_our_weights else self.models.model(role)

    def executor_model(self, role: str = "executor") -> Path:
        """Return the folder of the executor's model."""
        return self.engine_model(self.executor_engine, role)

    def visible(self, name: str | Path) -> str:
        """Return a model's name or folder in a form that every node can open."""
        path = Path(name).absolute()
        if not self._config.runtime.address or not path.is_dir() or path.is_relative_to(self.own.path):
            return str(name)
        if not (shared := self.own.scratch / digest(str(path))).exists():
            link(path, shared)
        return str(shared)

    def retriever(self) -> Retriever:
        """Open a retriever over the run's corpus and index. On a cluster, a worker searches."""
        new = partial(open_retriever, self.new_retriever, self.own.corpus, self.own.index)
        if self.own_passages or not self._config.runtime.address:
            return new()
        return cast(Retriever, self._helped("retriever", new, ("search",), None))

    def environment(self, role: str = "executor", **changes: Any) -> Environment:
        """Return a new environment, which remembers nothing, over the executor of this role.

        Environments share the run's one pool of workers, and asking for another `role` ends that pool.
        """
        pool = self._pool_of(role, self.executor_model(role))
        environment: Environment = self._environment(pool=pool, **changes)
        return environment

    def start_workers(self) -> None:
        """Start this machine's environment actors, so that they import their libraries while the executor trains."""
        config = self._config
        if config.runtime.pool["_target_"] == _RAY_POOL and not (config.runtime.address or config.controller):
            self._pool_of("executor", self.models.model("executor"))

    def sleep(self) -> None:
        """Have the engines free the GPUs for training. Each wakes at its next call."""
        if not self.cluster.request.apart:
            let_sleep(self._open_engine)
            let_sleep(self._open_pool and self._open_pool[1])

    def busy_seconds(self) -> float:
        """Return how long the open engine, pool and helpers have worked, summed over their devices."""
        engine, pool = getattr(self._open_engine, "actors", None), self._open_pool and self._open_pool[1]
        spanning: float = sum(getattr(each, "busy_seconds", 0.0) for each in (engine, pool))
        return self.cluster.request.width * spanning + sum(each.busy_seconds for each in self._helpers.values())

    def start_over(self) -> None:
        """Give up every worker, and ask the cluster for new ones."""
        self._close()
        self.cluster.start_over()

    def planning_engine(self, role: str) -> Engine:
        """Return the planner's engine over the model of this role. It stays open until another engine opens."""
        if self._open_planner is None or self._open_planner[0] != role:
            engine = self.engine(self.planner_engine, self.engine_model(self.planner_engine, role))
            self._open_planner = role, engine
        return self._open_planner[1]

    def _helped(self, name: str, new: Callable[[], object], methods: Collection[str], local: object) -> HostedPart:
        actors = self._helpers.setdefault(name, Actors(new, lambda: [self.cluster.placement().helper]))
        return HostedPart(actors, methods, local)

    def _pool_of(self, role: str, model: Path) -> Any:
        if self._open_pool is None or self._open_pool[0] != role:
            self._pools.close()
            self._open_pool = role, self._new_pool(model)
            self._pools.callback(self._open_pool[1].close)
        return self._open_pool[1]

    def _new_pool(self, model: Path) -> Any:
        config = self._config
        controller = LearnedController.load(self.trained("controller")) if config.controller else None
        sieves = {name: (node, self.visible(self.models.model(name))) for name, node in self._sieves.items()}
        sieve, folder = partial(load_sieve, self.small_engine, sieves), self.visible(model)
        executor = partial(load_executor, self.executor_engine, folder, config.executor, controller, sieve)
        retriever = partial(open_retriever, self.new_retriever, self.own.corpus, self.own.index)
        if config.runtime.ray:
            self.cluster.connect()
        places = {"places": self.cluster.placement().actors} if self.cluster.request.actors else {}
        return self._pool(executor=executor, retriever=retriever, **places)

    def close_engine(self) -> None:
        """Free the engine that is open."""
        self._open_planner = self._open_engine = None
        self._engines.close()

    def end_stage(self) -> None:
        """Free what lasts only for a stage: the open engine, and the workers that hold small parts."""
        self.close_engine()
        for actors in self._helpers.values():
            actors.close()

    def _close(self) -> None:
        self.end_stage()
        self._open_pool = None
        self._pools.close()


def starting_model(name: str, role: str) -> str:
    """Return `name` itself or, if it is an earlier run or an export, its model for this role."""
    path = Path(name).expanduser().absolute()
    if RunFolder(path).exists:
        folder = RunFolder(path).model(role)
        require(folder.is_dir(), f"{role}.model: the run in {name} has no models/{role} yet; finish it first")
        return str(folder)
    is_export = not (path / "config.json").exists() and (path / role / "prompts.json").is_file()
    return str(path / role) if is_export else name
