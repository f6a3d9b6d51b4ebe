"""`runtime=ray`: a pool of Ray actors, each holding the executor and the retriever.

Ray is imported only once it runs: it reads the settings that keep it on this machine when it is first imported.
torch is imported late too, so that reading a data file does not wait for it.
"""

import sys
import time
from collections.abc import Callable, Sequence
from typing import Any

from pydantic import PositiveInt

from apex.core import Executor, InputError, Retriever
from apex.core.errors import require
from apex.core.solving import Call, Job
from apex.core.worker_spec import RESTARTING, WorkerSpec
from envs.pool import Worker


class EnvironmentActor(Worker):
    """A `Worker` that runs as a Ray actor."""

    def __init__(self, executor: Callable[[], Executor], retriever: Callable[[], Retriever], spec: WorkerSpec) -> None:
        from apex.models.worker import enter

        enter(spec)
        super().__init__(executor, retriever)

    def timed(self, job: Job | Call, tasks: Sequence[Any]) -> tuple[list[Any], float]:
        """Perform one job, and return the replies with the seconds that they took."""
        started = time.perf_counter()
        return self.run(job, tasks), time.perf_counter() - started


class RayPool:
    """A `Pool` of Ray actors. Ray must already be running."""

    def __init__(
        self,
        executor: Callable[[], Executor],
        retriever: Callable[[], Retriever],
        actors: PositiveInt = 1,
        places: Sequence[WorkerSpec] = (),
    ) -> None:
        """A run gives `places`. Without them, the actors split this process's threads, and get no GPU."""
        require(actors > 0, "actors must be above 0")
        ray = sys.modules.get("ray")
        if ray is None or not ray.is_initialized():
            # Ray would start itself with its defaults, which probe cloud metadata addresses.
            raise RuntimeError("start Ray first, with apex.runs.local_ray()")
        import torch

        remote: Any = ray.remote(num_cpus=0, **RESTARTING)(EnvironmentActor)
        places = places or [WorkerSpec(max(1, torch.get_num_threads() // actors))] * actors
        self._actors = [remote.options(**spec.options).remote(executor, retriever, spec) for spec in places]
        self.size, self.busy_seconds = len(places), 0.0

    def map(self, job: Job | Call, batches: Sequence[Sequence[Any]]) -> list[list[Any]]:
        from ray.exceptions import RayTaskError
        from ray.util import ActorPool

        try:
            done = list(ActorPool(self._actors).map(lambda actor, batch: actor.timed.remote(job, batch), list(batches)))
        except RayTaskError as error:
            if isinstance(error.cause, InputError):
                raise error.cause from None
            raise
        self.busy_seconds += sum(seconds for _, seconds in done)
        return [replies for replies, _ in done]

    def sleep(self) -> None:
        """Let every executor free its GPU, and wait until they have."""
        import ray

        if self.busy_seconds:  # Else they hold nothing, and may still be starting.
            ray.get([actor.sleep.remote() for actor in self._actors])

    def close(self) -> None:
        import ray

        for actor in self._actors:
            ray.kill(actor)
