"""Excel workbooks. The one sheet that has a known header is read."""

import re
import warnings
import zipfile
from collections.abc import Iterator, Set
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import IO, Any

from apex.core.errors import InputError, require
from apex.core.reading.record import Record
from apex.core.reading.tables import HEADER_WITHIN, Row, find_header, header_score, is_blank, table_records

_MAX_UNPACKED = 500_000_000


def xlsx_records(file: IO[bytes], path: Path, known: Set[str]) -> Iterator[Record]:
    try:
        yield from _records(_workbook(file, path), path, known)
    except InputError:
        raise
    except Exception as error:  # Damage comes up as any error of zipfile, the XML parser or openpyxl.
        raise InputError(f"{path}:1: is a damaged workbook ({error}); open it and save it again") from error


def _workbook(file: IO[bytes], path: Path) -> Any:
    import openpyxl

    entries = zipfile.ZipFile(file).infolist()
    excel = any(entry.filename == "xl/workbook.xml" for entry in entries)
    require(excel, f"{path}:1: is a zip file, and not an .xlsx workbook; unpack it, or save it as .xlsx or CSV")
    small = sum(entry.file_size for entry in entries) <= _MAX_UNPACKED
    require(small, f"{path}:1: unpacks to over {_MAX_UNPACKED // 10**6} MB; save it as CSV")
    with warnings.catch_warnings(action="ignore"):
        return openpyxl.load_workbook(file, read_only=True, data_only=True)


def _records(book: Any, path: Path, known: Set[str]) -> Iterator[Record]:
    headers = {}
    for sheet in book.worksheets:
        sheet.reset_dimensions()  # Some programs store a wrong size, and rows past it would be lost.
        start = list(islice(_rows(sheet, path), HEADER_WITHIN))
        if (at := find_header(start, known)) is not None:
            cells = start[at][1]
            headers[sheet] = (header_score(cells, known) > 0 and sum(not is_blank(c) for c in cells) > 1, at)
    top = any(holds_data for holds_data, _ in headers.values())
    sheets = [sheet for sheet, (holds_data, _) in headers.items() if holds_data == top]
    titles = " and ".join(repr(sheet.title) for sheet in sheets[:2])
    require(len(sheets) < 2 or not top, f"{path}:1: the sheets {titles} both hold data; save each as a file of its own")
    for sheet in sheets[:1]:
        rows = islice(_rows(sheet, path), headers[sheet][1], None)
        yield from table_records(next(rows), rows)


def _rows(sheet: Any, path: Path) -> Iterator[Row]:
    for number, cells in enumerate(sheet.iter_rows(), 1):
        yield f"{path}:{number}", list(map(_shown, cells))


def _shown(cell: Any) -> Any:
    """A number in percent, or padded with zeros, reads as it is shown."""
    if cell.data_type == "n" and cell.value is not None:
        if "%" in cell.number_format:
            return f"{cell.value * 100:.12g}%"
        if re.fullmatch("00+", cell.number_format) and isinstance(cell.value, int):
            return str(cell.value).zfill(len(cell.number_format))
    return _Failed(cell.value) if cell.data_type == "e" else cell.value


@dataclass(frozen=True, repr=False)
class _Failed:
    """A cell such as #N/A. It is not text, so it is refused where it is used."""

    code: str

    def __repr__(self) -> str:
        return f"the error {self.code}"
