"""Runs a decoding step as a CUDA graph, which takes one kernel launch where the eager step takes a thousand."""

import logging
from collections.abc import Callable
from contextlib import suppress
from functools import cache

import torch

log = logging.getLogger(__name__)


class GraphedStep:
    """A callable that runs `step` on its first call, records it on the second, and from then on replays it.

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
    """A recorder of graphs. Each graph takes over the memory of the one before, which must not be replayed again.

    `torch.cuda.graph` would make room by emptying the allocator's cache, which the next update would pay to refill.
    """

    def __init__(self) -> None:
        self._stream = torch.cuda.Stream()
        self._last: torch.cuda.CUDAGraph | None = None

    def record(self, step: Callable[[], None]) -> torch.cuda.CUDAGraph:
        """Record `step` as a graph. Nothing runs while it is recorded, so a failure changes no state."""
        try:
            return self._capture(step)
        except torch.OutOfMemoryError:  # While it records, the allocator cannot free its cache.
            pass
        torch.cuda.empty_cache()
        return self._capture(step)

    def _capture(self, step: Callable[[], None]) -> torch.cuda.CUDAGraph:
        graph, last, self._last = torch.cuda.CUDAGraph(), self._last, None
        pool = last.pool() if last else torch.cuda.graph_pool_handle()
        with torch.cuda.stream(self._stream):
            # In torch's default mode, a trainer's thread could neither allocate nor wait for the GPU meanwhile.
            graph.capture_begin(pool=pool, capture_error_mode="thread_local")
            try:
                step()
            finally:
                try:
                    graph.capture_end()
                except RuntimeError:
                    _leave_capture(pool)
                    raise
        self._last = graph
        return graph


def _leave_capture(pool: tuple[int, int]) -> None:
    """Do what torch leaves undone when CUDA rejects a recording, as it does one that reads a value back to the host.

    The allocator would go on recording, and so never free its cache. The random generator would too, and raise at every
    draw; only the end of a sound recording stops it.
    """
    device = torch.cuda.current_device()
    with suppress(RuntimeError):  # Raised if torch has done this itself.
        torch._C._cuda_endAllocateToPool(device, pool)
        torch._C._cuda_releasePool(device, pool)
    graph, scratch = torch.cuda.CUDAGraph(), torch.zeros(1, device=device)
    graph.capture_begin(capture_error_mode="thread_local")
    scratch.add_(1)  # torch warns of an empty graph.
    graph.capture_end()


_recorder = cache(_Recorder)


@cache
def _warn(reason: str) -> None:
    log.warning("decoding without CUDA graphs, which is slower: %s", reason)
