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
        graph, stream = torch.cuda.CUDAGraph(), torch.cuda.current_stream()
        try:
            with torch.cuda.graph(graph):  # Nothing runs while it is recorded, so a failure changes no state.
                self._step()
            self._run = graph.replay
        except RuntimeError as error:
            torch.cuda.set_stream(stream)
            _warn(str(error).splitlines()[0])


@cache
def _warn(reason: str) -> None:
    log.warning("decoding without CUDA graphs, which is slower: %s", reason)
