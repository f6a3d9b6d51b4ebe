"""Fresh processes to measure in, so that memory, threads and caches are a measurement's own."""

import multiprocessing
import os
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from multiprocessing.synchronize import Semaphore
from typing import Any, Self, TypeVar

import torch

T = TypeVar("T")
OUT_OF_MEMORY = (torch.OutOfMemoryError, BrokenProcessPool)
"""Out of main memory, a process is killed."""

_context: Any = multiprocessing.get_context("spawn")
_MANY_TURNS = 10_000
_turns: list[Semaphore] = []
"""In a process that takes turns: its own, and the other's."""


def start_by_forking() -> None:
    """Have later processes inherit this one's imports, which saves each of them seconds.

    It is only for checking that the code runs on a CPU: CUDA does not survive a fork, and peak memory is inherited too.
    """
    global _context
    _context = multiprocessing.get_context("fork")


def isolated(function: Callable[..., T], *arguments: Any) -> T:
    """What the call prints goes to standard error."""
    with _process() as process:
        return process.submit(function, *arguments).result()


class Worker:
    """A process that takes one call after another. A call that fails ends it, so that the next gets a sound GPU."""

    def __init__(self) -> None:
        self._process = _process()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.shutdown()

    def call(self, function: Callable[..., T], *arguments: Any) -> T:
        try:
            return self._process.submit(function, *arguments).result()
        except Exception:
            self._process.shutdown()
            self._process = _process()
            raise


def in_turn(first: Callable[[], T], second: Callable[[], T]) -> tuple[T, T]:
    """Two isolated calls that alternate, by `await_turn` and `end_turn`, so a drifting machine slows both alike."""
    one, two = _context.Semaphore(1), _context.Semaphore(0)
    with _process(one, two) as a, _process(two, one) as b:
        former, latter = a.submit(first), b.submit(second)
        former.add_done_callback(lambda _: _free(two))
        latter.add_done_callback(lambda _: _free(one))
        return former.result(), latter.result()


def await_turn() -> None:
    if _turns:
        _turns[0].acquire()


def end_turn() -> None:
    if _turns:
        _turns[1].release()


def _free(turn: Semaphore) -> None:
    """Its partner has ended or failed, so it need wait no more."""
    for _ in range(_MANY_TURNS):
        turn.release()


def _process(*turns: Semaphore) -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, _context, _begin, (turns,))


def _begin(turns: tuple[Semaphore, ...]) -> None:
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    _turns.extend(turns)
