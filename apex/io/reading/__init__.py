"""Users' files, as a stream of records that know where they stand. The content decides what kind a file is."""

from apex.io.reading.containers import read_by_id, read_records
from apex.io.reading.record import Formatted, Record, tidy
from apex.io.reading.text import check_encoding, read_text

__all__ = ["Formatted", "Record", "check_encoding", "read_by_id", "read_records", "read_text", "tidy"]
