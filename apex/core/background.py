"""Background threads that do not delay the end of the process."""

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
    """Run `work` in a daemon thread. Unlike a pool's thread, it delays neither the process's exit nor Ctrl-C."""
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
    """Make each background thread raise `SystemExit` once its current call returns.

    Otherwise Python cuts it off at exit, which aborts the process if the thread is inside torch.
    """
    for thread in threading.enumerate():
        if thread.name == _NAME and thread.ident:
            ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread.ident), ctypes.py_object(SystemExit))
            thread.join(_STOP_SECONDS)
