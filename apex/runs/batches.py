"""Long work that gives a line per item, kept batch by batch so that a resumed stage does none of it twice."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from apex.core.progress import progress
from apex.io.storage import read_jsonl, write_jsonl

T = TypeVar("T")


def resumable_batches(
    folder: Path,
    title: str,
    items: Sequence[T],
    size: int,
    compute: Callable[[int, Sequence[T]], Iterable[object]],
    counted: tuple[str, str],
) -> tuple[list[dict[str, Any]], int]:
    """Compute a line for each item, batch by batch, and return the lines and how many are successes.

    `compute` gets the position of a batch's first item, and the batch. Each batch is stored in `folder`, and not
    computed again. `counted` is the key that marks a success, and the words for those in the progress line.
    """
    lines, successes = list[dict[str, Any]](), 0
    with progress(title) as report:
        for start in range(0, len(items), size):
            if not (part := folder / f"{start}.jsonl").exists():
                report(start, len(items), f"{successes} {counted[1]}")
                write_jsonl(part, compute(start, items[start : start + size]))
            lines += read_jsonl(part)
            successes = sum(bool(line[counted[0]]) for line in lines)
        report(len(lines), len(items), f"{successes} {counted[1]}")
    return lines, successes
