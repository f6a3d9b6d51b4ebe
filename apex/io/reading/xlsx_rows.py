"""The reader for Excel workbooks."""

import warnings
import zipfile
from collections.abc import Iterator, Set
from itertools import islice
from pathlib import Path
from typing import IO, Any

from apex.core.errors import InputError, require
from apex.io.reading.number_formats import formatted
from apex.io.reading.record import Record
from apex.io.reading.tables import HEADER_WITHIN, Row, find_header, header_fit, table_records

_MAX_UNPACKED = 500_000_000


def xlsx_records(file: IO[bytes], path: Path, known: Set[str]) -> Iterator[Record]:
    """Yield a record for each row of the one sheet that has a known header."""
    import openpyxl

    try:
        sizes = {entry.filename: entry.file_size for entry in zipfile.ZipFile(file).infolist()}
        require("xl/workbook.xml" in sizes, f"{path}:1: is a zip file, and not an .xlsx workbook; unpack it")
        require(sum(sizes.values()) <= _MAX_UNPACKED, f"{path}:1: unpacks to over 500 MB; save it as CSV")
        with warnings.catch_warnings(action="ignore"):
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        yield from _records(book, path, known)
    except InputError:
        raise
    except Exception as error:  # Damage comes up as any error of zipfile, the XML parser or openpyxl.
        raise InputError(f"{path}:1: is a damaged workbook ({error}); open it and save it again") from error


def _records(book: Any, path: Path, known: Set[str]) -> Iterator[Record]:
    headers = []
    for sheet in book.worksheets:
        sheet.reset_dimensions()  # Some programs store a wrong size, and rows past it would be lost.
        start = list(islice(_rows(sheet, path), HEADER_WITHIN))
        if (at := find_header(start, known)) is not None:
            headers.append((sheet, at, *header_fit(start[at][1], known)))
    tables = [(sheet, at) for sheet, at, named, width in headers if named and width > 1]
    titles = " and ".join(repr(sheet.title) for sheet, _ in tables[:2])
    require(len(tables) < 2, f"{path}:1: the sheets {titles} both hold data; save each as a file of its own")
    for sheet, at, *_ in tables or sorted(headers, key=lambda header: not header[2])[:1]:
        yield from table_records(_rows(sheet, path), at)


def _rows(sheet: Any, path: Path) -> Iterator[Row]:
    for number, cells in enumerate(sheet.iter_rows(), 1):
        yield f"{path}:{number}", list(map(_value, cells))


def _value(cell: Any) -> Any:
    if cell.data_type == "e":  # A cell such as #N/A is not text, so it is refused where it is used.
        return ValueError(cell.value)
    return formatted(cell.value, cell.number_format) if cell.data_type == "n" and cell.value is not None else cell.value
