"""Readers that turn users' files into `Record`s, each of which knows its file and line.

`containers` tells a file's format from its content, and hands it to the reader for JSON, parquet, CSV or xlsx.
"""

from apex.io.reading.containers import ID_COLUMNS, by_id, read_by_id, read_records
from apex.io.reading.record import Formatted, Record, normalize_key
from apex.io.reading.text import check_encoding, read_text

__all__ = [
    "ID_COLUMNS",
    "Formatted",
    "Record",
    "by_id",
    "check_encoding",
    "read_by_id",
    "read_records",
    "read_text",
    "normalize_key",
]
