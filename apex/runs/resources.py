"""What a stage builds its agents from."""

from collections.abc import Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, cast

from apex.agents import Planner, StepwisePlanner
from apex.agents.plan_format import PlanParser
from apex.cluster.resource_request import ResourceRequest
from apex.config.schema import Config
from apex.config.targets import factory
from apex.core import Environment, Retriever, ScoringEngine
from apex.core.errors import require
from apex.models.text import TextCodec
from apex.runs.engines import RunEngines, engine_makers, samples_in_place
from apex.runs.executor_pool import ExecutorPool, pool_factory
from apex.runs.folder import RunFolder
from apex.runs.models import RunModels
from apex.runs.worker_parts import Retrieval
from apex.runs.workers import Workers


class RunResources:
    """The builder of a run's planners, environments and retrievers.

    Every node is checked when this is made. Models load, and Ray starts, only when first needed.
    """

    def __init__(
        self,
        config: Config,
        models: RunFolder,
        indexed: RunFolder,
        closing: ExitStack,
        named: Mapping[str, str] | None = None,
    ) -> None:
        """`models` holds the trained models, but for the roles that are `named` another.

        `indexed` holds the corpus and its index, and is shared by a cluster's nodes.
        """
        self._config = config
        self._parser = plan_parser(config)
        self.models = RunModels(models, config, named)
        self.retrieval = Retrieval(factory("retriever", config.retriever), indexed)
        self.workers = Workers(config.runtime, resource_request(config), indexed, closing)
        self.engines = RunEngines(config, self.models, self.workers)
        self.pool = ExecutorPool(config, self.models, self.engines, self.retrieval, self.workers)

    def trained(self, role: str) -> Path:
        """Return the model that is named for this role, or else the folder that an earlier stage has written."""
        return self.models.trained(role)

    def planner(self, role: str = "planner") -> Planner:
        """Return the trained model of this role as a planner that writes whole plans."""
        problem = f"{self.models.folder.path}: its planner asks step by step, and writes no whole plan"
        require(self._config.stepwise is None, f"{problem}; give another run")
        return Planner(self.engines.planning(role), self._config.planner, self._parser)

    def stepwise_planner(self, role: str = "planner") -> StepwisePlanner:
        """Return the trained model of this role as a planner that asks step by step."""
        assert self._config.stepwise
        return StepwisePlanner(cast(ScoringEngine, self.engines.planning(role)), self._config.stepwise)

    def environment(self, role: str = "executor", **changes: Any) -> Environment:
        """Return a new environment, which remembers nothing, over the executor of this role."""
        return self.pool.environment(role, **changes)

    def retriever(self) -> Retriever:
        """Open a retriever over the run's corpus and index. On a cluster, a worker searches."""
        if self.retrieval.own_passages:
            return self.retrieval.open()
        return cast(Retriever, self.workers.as_remote_actor("retriever", self.retrieval.open, ("search",)))

    def scoring_engine(self, folder: str | Path) -> ScoringEngine:
        """Load a further model, such as a judge or a reranker, beside the planner. On a cluster, a worker runs it."""
        new = partial(self.engines.small, self.workers.visible(folder))
        codec = TextCodec.load(str(folder)) if self._config.runtime.address else None
        return cast(ScoringEngine, self.workers.as_remote_actor(str(folder), new, ("generate", "score"), codec))


def plan_parser(config: Config) -> PlanParser | None:
    """Return the user's parser of plans, if the config names one."""
    spec = config.planner.parser
    return factory("planner.parser", spec, positional=1).bound() if spec else None


def resource_request(config: Config) -> ResourceRequest:
    """Return how many trainers, engines and environment actors a config asks for."""
    runtime, pool = config.runtime, pool_factory(config)
    engines = runtime.engines
    if engines is None:
        engines = int(bool(runtime.trainers or runtime.ray) and not samples_in_place(config, engine_makers(config)[0]))
    actors = pool.arguments.get("actors", 1) if runtime.ray and pool.takes("places") else 0
    return ResourceRequest(runtime.trainers, engines, actors, runtime.placement == "apart", runtime.tensor_parallel)
