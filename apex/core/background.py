"""Work that goes on beside the caller's."""

import atexit
import ctypes
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")
_NAME = "apex-background"
_STOP_SECONDS = 3


def in_background(work: Callable[[], T]) -> Future[T]:
    """Unlike a thread pool's, its thread does not hold up the end of the process, and so Ctrl-C."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, name=_NAME, daemon=True).start()
    return future


@atexit.register
def _stop() -> None:
    """Python cuts a daemon thread off at exit, and that aborts the process if the thread is inside torch. So each is
    first made to raise, once its present call returns."""
    for thread in threading.enumerate():
        if thread.name == _NAME and thread.ident:
            ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread.ident), ctypes.py_object(SystemExit))
            thread.join(_STOP_SECONDS)
