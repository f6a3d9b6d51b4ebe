"""A run's one pool of workers, which hold the frozen executor and the retriever."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, Literal, cast

from apex.agents.controller import LearnedController
from apex.config.schema import Config
from apex.config.targets import Factory, factory
from apex.core import Environment, Hit, RewardContext
from apex.core.solving import Call
from apex.runs.device import on_gpus
from apex.runs.engines import RunEngines
from apex.runs.models import RunModels
from apex.runs.worker_parts import Retrieval, load_executor, load_sieve
from apex.runs.workers import Workers

_RAY_POOL = "envs.RayPool"
_CALL_ROWS = 256
"""The most rows of a reward term's call that a worker gets at once."""


def pool_factory(config: Config) -> Factory:
    """Check the node of the pool."""
    return factory("runtime.pool", config.runtime.pool, ("executor", "retriever", "places"))


class ExecutorPool:
    """The maker of environments and reward contexts. They share one pool, and asking for another role ends that."""

    def __init__(
        self, config: Config, models: RunModels, engines: RunEngines, retrieval: Retrieval, workers: Workers
    ) -> None:
        self._config = config
        self._models = models
        self._engines = engines
        self._retrieval = retrieval
        self._workers = workers
        self._sieves = {
            name: factory(f"sieves.{name}", spec, ("engine", "folder")) for name, spec in config.sieves.items()
        }
        wide = config.environment.get("batch_size", 0) is None and on_gpus(config.runtime)
        self._environment = factory(
            "environment", config.environment | ({"batch_size": 1024} if wide else {}), ("pool",)
        )
        self._role: str | None = None
        self.current: Any = None
        """The pool that is open, if any."""

    def environment(self, role: str = "executor", **changes: Any) -> Environment:
        """Return a new environment, which remembers nothing, over the executor of this role."""
        pool = self._pool_of(role, self._models.for_engine(self._engines.executor, role))
        return cast(Environment, self._environment(pool=pool, **changes))

    def reward_context(self, role: str = "executor") -> RewardContext:
        """Return the pool's executor and retriever as reward terms call them. Each loads when it is first called."""
        pool = self._pool_of(role, self._models.path(role))
        return RewardContext(_InPool(pool, "executor"), _InPool(pool, "retriever"))

    def start(self) -> None:
        """Start this machine's actors, so that they import their libraries while the executor trains."""
        runtime = self._config.runtime
        if runtime.pool["_target_"] == _RAY_POOL and not (runtime.address or self._config.controller):
            self.reward_context()

    def _pool_of(self, role: str, model: Path) -> Any:
        if self._role != role:
            self._close()
            self.current = self._new_pool(model)
            self._role = role
            self._workers.of_run.callback(self._close)
        return self.current

    def _new_pool(self, model: Path) -> Any:
        config, workers = self._config, self._workers
        controller = LearnedController.load(self._models.trained("controller")) if config.controller else None
        sieves = {name: (node, workers.visible(self._models.folder.model(name))) for name, node in self._sieves.items()}
        sieve = partial(load_sieve, self._engines.small, sieves)
        folder = workers.visible(model)
        executor = partial(load_executor, self._engines.executor, folder, config.executor, controller, sieve)
        if config.runtime.ray:
            workers.cluster.connect()
        places = {"places": workers.cluster.placement().actors} if workers.cluster.request.actors else {}
        return pool_factory(config)(executor=executor, retriever=self._retrieval.open, **places)

    def _close(self) -> None:
        pool, self.current, self._role = self.current, None, None
        if pool:
            pool.close()


@dataclass(frozen=True)
class _InPool:
    """A stand-in for the workers' executor or retriever. The distinct rows of a call are spread over them."""

    pool: Any
    part: Literal["executor", "retriever"]

    def search(self, queries: Sequence[str], k: int) -> list[list[Hit]]:
        return self._spread("search", [(query,) for query in queries], k)

    def reading_prompts(self, questions: Sequence[str], passages: Sequence[Sequence[Any]]) -> list[str]:
        return self._spread("reading_prompts", list(zip(questions, map(tuple, passages), strict=True)))

    def generate(self, prompts: Sequence[str]) -> list[str]:
        return self._spread("generate", [(prompt,) for prompt in prompts])

    def log_likelihoods(self, prompts: Sequence[str], replies: Sequence[str]) -> list[float]:
        return self._spread("log_likelihoods", list(zip(prompts, replies, strict=True)))

    def _spread(self, method: str, rows: Sequence[tuple[Any, ...]], *options: Any) -> list[Any]:
        distinct = list(dict.fromkeys(rows))
        size = min(_CALL_ROWS, -(-len(distinct) // getattr(self.pool, "size", 1))) or 1
        batches = [distinct[start : start + size] for start in range(0, len(distinct), size)]
        results = dict(zip(distinct, chain(*self.pool.map(Call(self.part, method, options), batches)), strict=True))
        return [results[row] for row in rows]
