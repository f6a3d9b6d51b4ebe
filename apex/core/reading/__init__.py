"""Users' files, as a stream of records that know where they stand. The content decides what kind a file is."""

from apex.core.reading.containers import read_by_id, read_records
from apex.core.reading.record import Record, tidy
from apex.core.reading.text import read_text

__all__ = ["Record", "read_by_id", "read_records", "read_text", "tidy"]
