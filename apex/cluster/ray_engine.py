"""An engine whose copies run in Ray actors, and the way of new weights to them through Ray's shared memory."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from apex.cluster.actors import Actors
from apex.core import Completion, Engine, Sampling, Vocabulary
from apex.core.protocols import let_sleep
from apex.core.worker_spec import WorkerSpec


@dataclass(frozen=True)
class SharedWeights:
    """A model's weights in Ray's object store, of which the processes of a node read one copy."""

    parts: dict[str, tuple[Any, torch.dtype, tuple[int, ...]]]
    """Each weight's bytes, as a reference, with its dtype and shape."""

    @classmethod
    def put(cls, weights: Mapping[str, Tensor]) -> "SharedWeights":
        """Store the weights. They last as long as this process does, and some process holds the result."""
        import ray

        stored = {name: ray.put(weight.flatten().view(torch.uint8).numpy()) for name, weight in weights.items()}
        return cls({name: (stored[name], weight.dtype, tuple(weight.shape)) for name, weight in weights.items()})

    def get(self) -> dict[str, Tensor]:
        """Return the weights, without copying them. They must not be written to."""
        import ray

        found = zip(self.parts.items(), ray.get([reference for reference, _, _ in self.parts.values()]), strict=True)
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # torch warns of read-only memory.
            return {name: torch.from_numpy(data).view(dtype).view(shape) for (name, (_, dtype, shape)), data in found}


class _Versioned:
    """An engine in an actor. Every call names the weights, so that a restarted actor loads the latest."""

    def __init__(self, new: Callable[[], Engine]) -> None:
        self._engine: Any = new()
        self._version = 0

    def call(self, version: int, weights: Path | SharedWeights | None, method: str, *request: Any) -> Any:
        if version != self._version and isinstance(weights, SharedWeights):
            self._engine.load_weights(weights.get())
        elif version != self._version:
            self._engine.update(weights)
        self._version = version
        return getattr(self._engine, method)(*request)

    def sleep(self) -> None:
        let_sleep(self._engine)


class RayEngine:
    """An engine whose copies run in Ray actors, and split each batch between them."""

    def __init__(self, new: Callable[[], Engine], vocabulary: Vocabulary, workers: Sequence[WorkerSpec]) -> None:
        self.actors = Actors(partial(_Versioned, new), lambda: workers)
        self.clip, self.can_write = vocabulary.clip, vocabulary.can_write
        self.sleep, self.close = self.actors.sleep, self.actors.close
        self._version, self._count = 0, len(self.actors.handles)
        self._weights: Path | SharedWeights | None = None

    def generate(self, prompts: Sequence[str], sampling: Sampling, role: str = "") -> list[list[Completion]]:
        return self._spread(
            "generate", len(prompts), lambda at: (prompts[at], replace(sampling, first=sampling.first + at.start), role)
        )

    def score(self, prompts: Sequence[str], replies: Sequence[str], tokens: int | None = None) -> list[Completion]:
        return self._spread("score", len(prompts), lambda at: (prompts[at], replies[at], tokens))

    def update(self, weights: Path | SharedWeights) -> None:
        """From now on, sample with the weights that are in this folder or in shared memory."""
        self._version += 1
        self._weights = weights
        busy = self.actors.busy_seconds
        # Any call makes the copies load them. It is made now, so that this is not timed as sampling.
        self.actors.call("call", [(self._version, weights, "can_write", "")] * self._count)
        self.actors.busy_seconds = busy

    load_weights = update

    def release_weights(self) -> None:
        """Let go of the weights in shared memory, to make room for the next."""
        self._weights = None

    def _spread(self, method: str, count: int, request: Callable[[slice], tuple[Any, ...]]) -> list[Any]:
        size = -(-count // self._count) or 1
        calls = [(self._version, self._weights, method, *request(slice(at, at + size))) for at in range(0, count, size)]
        return [item for part in self.actors.call("call", calls) for item in part]
