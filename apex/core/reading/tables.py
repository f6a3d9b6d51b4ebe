"""What CSV files and spreadsheets have in common: a header, perhaps under a title, and rows of cells."""

from collections.abc import Iterable, Iterator, Sequence, Set
from typing import Any

from apex.core.errors import require
from apex.core.reading.record import Record, tidy

Row = tuple[str, Sequence[Any]]
"""Its place, and its cells."""
HEADER_WITHIN = 30
"""Rows."""


def is_blank(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


def header_score(cells: Sequence[Any], known: Set[str]) -> int:
    """How many of the cells name a known column."""
    return len({tidy(cell) for cell in cells if isinstance(cell, str) and len(cell) < 200} & known)


def find_header(rows: Sequence[Row], known: Set[str]) -> int | None:
    """The first row that names two known columns, else one, else the first of the widest."""
    scores = [min(2, header_score(cells, known)) for _, cells in rows]
    if not any(scores):
        scores = [sum(not is_blank(cell) for cell in cells) for _, cells in rows]
    return scores.index(max(scores)) if any(scores) else None


def table_records(header: Row, rows: Iterable[Row]) -> Iterator[Record]:
    """Empty rows, and the header said again, are not data."""
    names = ["" if is_blank(cell) else tidy(str(cell)) for cell in header[1]]
    twice = [name for name in names if name and names.count(name) > 1]
    require(not twice, f"{header[0]}: two columns are called `{''.join(twice[:1])}`; remove or rename one")
    named = [i for i, name in enumerate(names) if name]
    for place, cells in rows:
        if all(map(is_blank, cells)) or list(cells) == list(header[1]):
            continue
        require(
            all(map(is_blank, (cell for i, cell in enumerate(cells) if i > named[0] and i not in named))),
            f"{place}: has a cell beyond the header's named columns; quote text that holds the separator, or name it",
        )
        fields = {names[i]: cells[i] if i < len(cells) and not is_blank(cells[i]) else None for i in named}
        yield Record(place, fields, flat=True)
