"""Progress reports on standard error: a live bar on a terminal or in a notebook, and plain lines in a log."""

import logging
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from apex.core.terminal import one_line, printable

log = logging.getLogger(__name__)
Report = Callable[[int, int, str], None]
"""A callback that takes the amount done, the total (0 if that is unknown) and a note."""
T = TypeVar("T")
_QUIET_ITEMS = 20_000
_SECONDS_BETWEEN_LINES = 10


class _StderrHandler(logging.Handler):
    def __init__(self, prefix: str) -> None:
        super().__init__()
        self.prefix = f"[{prefix}] " if prefix else ""

    def emit(self, record: logging.LogRecord) -> None:
        # Standard error is looked up each time, since a live progress bar stands in for it.
        level = "warning: " if record.levelno >= logging.WARNING else ""
        print(f"{self.prefix}{level}{printable(record.getMessage())}\n", end="", file=sys.stderr, flush=True)


def log_to_stderr(prefix: str = "") -> None:
    """Send the log to standard error. A process that shares the terminal gives a `prefix`, and then draws no bars."""
    logger = logging.getLogger("apex")
    logger.handlers, logger.propagate = [_StderrHandler(prefix)], False
    logger.setLevel(logging.INFO)


@contextmanager
def progress(label: str) -> Iterator[Report]:
    """Yield a callback that shows the progress of one job. The time left goes by the pace since the first call."""
    console = Console(stderr=True)
    if (console.is_terminal or console.is_jupyter) and not any(
        getattr(h, "prefix", "") for h in logging.getLogger("apex").handlers
    ):
        texts = [TextColumn(field, markup=False) for field in ("{task.description}", "{task.fields[note]}")]
        with Progress(
            texts[0], BarColumn(20), MofNCompleteColumn(), TimeRemainingColumn(), texts[1], console=console
        ) as bar:
            task = bar.add_task(one_line(label), total=None, note="")
            yield lambda done, total, note: bar.update(task, completed=done, total=total or None, note=one_line(note))
        return
    last = time.monotonic()
    first: tuple[int, float] | None = None

    def report(done: int, total: int, note: str) -> None:
        nonlocal first, last
        now = time.monotonic()
        first = first or (done, now)
        if 0 < done == total or now - last >= _SECONDS_BETWEEN_LINES:
            last, known = now, first[0] < done < total
            left = f"({duration((now - first[1]) * (total - done) / (done - first[0]))} left)" if known else ""
            log.info(" ".join(filter(None, (label, f"{done}/{total}" if total else str(done), left, note))))

    yield report


def duration(seconds: float) -> str:
    """Return a time as people say it, such as `40 s`, `7 min` or `2 h 5 min`."""
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"{seconds:.0f} s" if seconds < 90 else f"{hours} h {minutes} min" if hours else f"{minutes} min"


def counted(items: Iterable[T], label: str, total: int = 0) -> Iterator[T]:
    """Yield the items, and show progress once they turn out to be many."""
    rest = enumerate(items, 1)
    for done, item in rest:
        yield item
        if done == _QUIET_ITEMS:
            break
    else:
        return
    with progress(label) as report:
        for done, item in rest:
            yield item
            if done % 1000 == 0 or done == total:
                report(done, total, "")
