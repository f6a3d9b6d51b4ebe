"""Ray actors that each hold one part, such as an engine, a retriever or a reward, and time its work."""

import time
from collections.abc import Callable, Collection, Sequence
from functools import cached_property, partial
from typing import Any

from apex.core import InputError
from apex.core.protocols import let_sleep
from apex.core.worker_spec import RESTARTING, WorkerSpec
from apex.models.worker import enter


class PartActor:
    """A Ray actor that builds its part at the first call."""

    def __init__(self, new: Callable[[], Any], worker: WorkerSpec) -> None:
        enter(worker)
        self._new = new

    @cached_property
    def _part(self) -> Any:
        return self._new()

    def call(self, method: str, *request: Any) -> tuple[Any, float]:
        """Return the result of one of the part's methods, and the seconds that it took."""
        work, started = getattr(self._part, method), time.perf_counter()
        return work(*request), time.perf_counter() - started

    def sleep(self) -> None:
        """Let the part free its GPU, if it has been built."""
        let_sleep(vars(self).get("_part"))


class Actors:
    """A group of `PartActor`s, one for each worker, which start at the first call."""

    def __init__(self, new: Callable[[], Any], workers: Callable[[], Sequence[WorkerSpec]]) -> None:
        self._new, self._workers = new, workers
        self.busy_seconds = 0.0
        """The time that its calls have taken, summed over the actors."""

    @cached_property
    def handles(self) -> list[Any]:
        """The actors' handles."""
        import ray

        remote = ray.remote(num_cpus=0, **RESTARTING)(PartActor)
        return [remote.options(**worker.options).remote(self._new, worker) for worker in self._workers()]

    def call(self, method: str, requests: Sequence[tuple[Any, ...]]) -> list[Any]:
        """Send each request to an actor of its own, and return the results."""
        import ray

        try:
            done = ray.get([actor.call.remote(method, *r) for actor, r in zip(self.handles, requests, strict=False)])
        except ray.exceptions.RayTaskError as error:
            if isinstance(error.cause, InputError):
                raise error.cause from None
            raise
        self.busy_seconds += sum(seconds for _, seconds in done)
        return [result for result, _ in done]

    def sleep(self) -> None:
        """Let every part free its GPU, and wait until they have."""
        if "handles" in vars(self):
            import ray

            ray.get([actor.sleep.remote() for actor in self.handles])

    def close(self) -> None:
        """End the actors. A later call starts new ones."""
        for actor in vars(self).pop("handles", ()):
            import ray

            ray.kill(actor)


class RemotePart:
    """A stand-in for a part, whose costly `methods` run in an actor. Its other members are those of `local`."""

    def __init__(self, actors: Actors, methods: Collection[str], local: object) -> None:
        self._actors, self._methods, self._local = actors, methods, local

    def __getattr__(self, name: str) -> Any:
        return partial(self._call, name) if name in self._methods else getattr(self._local, name)

    def _call(self, method: str, *request: Any) -> Any:
        return self._actors.call(method, [request])[0]
