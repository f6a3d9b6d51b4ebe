"""The reader for parquet, which reads a batch of rows at a time."""

from collections.abc import Iterator
from pathlib import Path
from typing import IO

from apex.core.errors import InputError
from apex.io.reading.record import Record


def parquet_records(file: IO[bytes], path: Path) -> Iterator[Record]:
    """Yield a record for each row that is not empty. A row's number stands in for its line."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    number = 1
    try:
        for batch in pq.ParquetFile(file).iter_batches(256, use_threads=False):
            for fields in batch.to_pylist():
                fields = {key: None if value != value else value for key, value in fields.items()}  # NaN is no value.
                if any(value is not None for value in fields.values()):
                    yield Record.row(f"{path}:{number}", fields)
                number += 1
    except (pa.ArrowException, OSError, UnicodeDecodeError, OverflowError) as error:
        reason = str(error).partition("\n")[0][:120]
        raise InputError(f"{path}:{number}: is a damaged parquet file ({reason}); copy or write it again") from error
