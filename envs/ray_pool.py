"""`runtime=ray`: a pool of Ray actors, each holding the executor and the retriever.

Ray is imported only once it runs: it reads the settings that keep it on this machine when it is first imported.
torch is imported late too, so that reading a data file does not wait for it.
"""

import os
import sys
from collections.abc import Callable, Sequence
from typing import Any

from pydantic import NonNegativeFloat, PositiveInt

from apex.core import Executor, InputError, Reply, Retriever, Task
from apex.core.errors import require
from envs.pool import Job, Worker


class _Actor(Worker):
    def __init__(
        self, executor: Callable[[], Executor], retriever: Callable[[], Retriever], threads: int, folder: str
    ) -> None:
        import torch

        torch.set_num_threads(threads)
        if os.path.isdir(folder):
            os.chdir(folder)  # Relative paths in the config mean the same here as in the driver.
        super().__init__(executor, retriever)


class RayPool:
    def __init__(
        self,
        executor: Callable[[], Executor],
        retriever: Callable[[], Retriever],
        actors: PositiveInt = 1,
        gpus_per_actor: NonNegativeFloat | None = None,
    ) -> None:
        """The actors split this process's threads and, unless `gpus_per_actor` says otherwise, the GPUs."""
        require(actors > 0 and (gpus_per_actor or 0) >= 0, "actors must be above 0, and gpus_per_actor 0 or more")
        ray = sys.modules.get("ray")
        if ray is None or not ray.is_initialized():
            # Ray would start itself with its defaults, which probe cloud metadata addresses.
            raise RuntimeError("start Ray first, with apex.runs.local_ray()")
        gpus = ray.cluster_resources().get("GPU", 0)
        if gpus_per_actor is None:
            gpus_per_actor = 1 / -(-actors // gpus) if gpus else 0
        if actors * gpus_per_actor > gpus:
            raise InputError(
                f"runtime: {actors} actors with {gpus_per_actor} GPUs each need {actors * gpus_per_actor}, and Ray "
                f"has {gpus}; lower actors or gpus_per_actor"
            )
        import torch

        threads = max(1, torch.get_num_threads() // actors)
        remote: Any = ray.remote(num_cpus=0, num_gpus=gpus_per_actor)(_Actor)
        self._actors = [remote.remote(executor, retriever, threads, os.getcwd()) for _ in range(actors)]

    def map(self, job: Job, batches: Sequence[Sequence[Task]]) -> list[list[Reply]]:
        from ray.exceptions import RayTaskError
        from ray.util import ActorPool

        try:
            return list(ActorPool(self._actors).map(lambda actor, batch: actor.run.remote(job, batch), list(batches)))
        except RayTaskError as error:
            if isinstance(error.cause, InputError):
                raise error.cause from None
            raise

    def close(self) -> None:
        import ray

        for actor in self._actors:
            ray.kill(actor)
