"""Ending cleanly on SIGTERM, which a scheduler sends before it kills a job."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any


class Terminated(KeyboardInterrupt):
    """The process was sent SIGTERM."""


@contextmanager
def on_sigterm(handler: Callable[..., Any] | None = None) -> Iterator[None]:
    """Handle SIGTERM so in the block, and afterwards as before, whatever a library has set in between."""
    is_main = threading.current_thread() is threading.main_thread()
    before = signal.getsignal(signal.SIGTERM) if is_main else None
    if before is not None and handler:
        signal.signal(signal.SIGTERM, handler)
    try:
        yield
    finally:
        if before is not None:
            signal.signal(signal.SIGTERM, before)


def terminate(*_: object) -> None:
    """Raise `Terminated`. This is a signal handler."""
    raise Terminated


@contextmanager
def deferring_sigterm() -> Iterator[threading.Event]:
    """Yield an event that SIGTERM sets, and raise `Terminated` when the block ends. A second SIGTERM does not wait."""
    asked = threading.Event()
    with on_sigterm(lambda *_: terminate() if asked.is_set() else asked.set()):
        try:
            yield asked
        finally:
            if asked.is_set():  # Also in place of an error: the workers may have had the signal too.
                terminate()
