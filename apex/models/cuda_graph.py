"""A decoding step as a CUDA graph: one launch, where the eager step makes a thousand."""

import logging
from collections.abc import Callable
from functools import cache

import torch

log = logging.getLogger(__name__)


class GraphedStep:
    """The first call runs `step`, the second records it, and from then on it is replayed.

    `step` must keep its shapes, change its state in place, and never read a value back to the host.
    """

    def __init__(self, step: Callable[[], None]) -> None:
        self._step, self._run, self._calls = step, step, 0

    def __call__(self) -> None:
        self._calls += 1
        if self._calls == 2:
            self._record()
        self._run()

    def _record(self) -> None:
        try:
            self._run = _recorder().record(self._step).replay
        except RuntimeError as error:
            _warn(str(error).splitlines()[0])


class _Recorder:
    """Each graph takes over the memory of the one before, which must not be replayed again.

    `torch.cuda.graph` would make room by emptying the allocator's cache, which the next update would pay to refill.
    """

    def __init__(self) -> None:
        self._stream = torch.cuda.Stream()
        self._last: torch.cuda.CUDAGraph | None = None

    def record(self, step: Callable[[], None]) -> torch.cuda.CUDAGraph:
        """Nothing runs while it is recorded, so a failure changes no state."""
        try:
            return self._capture(step)
        except torch.OutOfMemoryError:  # While it records, the allocator cannot free its cache.
            pass
        torch.cuda.empty_cache()
        return self._capture(step)

    def _capture(self, step: Callable[[], None]) -> torch.cuda.CUDAGraph:
        graph, last, self._last = torch.cuda.CUDAGraph(), self._last, None
        with torch.cuda.stream(self._stream):
            graph.capture_begin(pool=last.pool() if last else None)
            try:
                step()
            finally:
                graph.capture_end()
        self._last = graph
        return graph


_recorder = cache(_Recorder)


@cache
def _warn(reason: str) -> None:
    log.warning("decoding without CUDA graphs, which is slower: %s", reason)
