"""What CSV files and spreadsheets have in common: a header, perhaps under a title, and rows of cells."""

import re
from collections.abc import Iterator, Sequence, Set
from itertools import chain, islice
from typing import Any

from apex.core.errors import InputError, require
from apex.io.reading.record import Record, normalize_key

Row = tuple[str, Sequence[Any]]
"""A row's place in its file, and its cells."""
HEADER_WITHIN = 30
"""The number of rows at the top of a table that are searched for its header."""
QUESTION = re.compile(r"(?i)^(\d+[.)] +)?(wh(o|om|ose|at|ich|en|ere|y)|how)\b[^?]*$|[?？؟]\W*$")


def is_blank(cell: Any) -> bool:
    """Whether a cell holds nothing, or only spaces."""
    return cell is None or (isinstance(cell, str) and not cell.strip())


def header_fit(cells: Sequence[Any], known: Set[str]) -> tuple[int, int]:
    """Count the cells that name a known column, and the cells that are filled."""
    names = {normalize_key(cell) for cell in cells if isinstance(cell, str) and len(cell) < 200}
    return len(names & known), sum(not is_blank(cell) for cell in cells)


def find_header(rows: Sequence[Row], known: Set[str]) -> int | None:
    """Return the position of the first row that names two known columns, else one, else of the first of the widest."""
    fits = [header_fit(cells, known) for _, cells in rows]
    scores = [min(2, named) if any(n for n, _ in fits) else width for named, width in fits]
    return scores.index(max(scores)) if any(scores) else None


def table_records(rows: Iterator[Row], at: int, same_length: bool = False) -> Iterator[Record]:
    """Yield a record for each row, skipping titles, empty rows, repeats of the header and the end of a Markdown fence.

    The header is row `at`. Sorting can put questions above it, and those are kept.
    """
    *above, header = islice(rows, at + 1)
    misplaced = [row for row in above if _is_question_row(row[1], header[1])]
    names = ["" if is_blank(cell) else normalize_key(str(cell)) for cell in header[1]]
    twice = [name for name in names if name and names.count(name) > 1]
    require(not twice, f"{header[0]}: two columns are called `{''.join(twice[:1])}`; remove or rename one")
    named = [i for i, name in enumerate(names) if name]
    spelled = {names[i]: str(header[1][i]).strip() for i in named}
    first: Row | None = None
    for place, cells in chain(misplaced, rows):
        if all(map(is_blank, cells)) or list(cells) in (list(header[1]), ["```"]):
            continue
        require(
            all(map(is_blank, (cell for i, cell in enumerate(cells) if i > named[0] and i not in named))),
            f"{place}: has a cell beyond the header's named columns; quote text that holds the separator, or name it",
        )
        first = first or (place, cells)
        if same_length and len(cells) != len(first[1]):  # Either of the two may be the one whose cells have shifted.
            raise InputError(
                f"{first[0]}: has {len(first[1])} cells, and line {place.rpartition(':')[2]} has {len(cells)}; quote "
                f"text that holds the separator, and give every line a cell for each of the {len(names)} columns"
            )
        fields = {names[i]: cells[i] if i < len(cells) and not is_blank(cells[i]) else None for i in named}
        yield Record(place, fields, flat=True, names=spelled)


def _is_question_row(cells: Sequence[Any], header: Sequence[Any]) -> bool:
    """Whether a row asks a question. A title may too, but in a table of several columns it stands alone."""
    filled = [cell for cell in cells if not is_blank(cell)]
    enough = len(filled) >= min(2, sum(not is_blank(cell) for cell in header))
    return enough and any(isinstance(cell, str) and QUESTION.search(cell.strip()) for cell in filled)
