"""Checks the files of a checkpoint, which are in torch's distributed format."""

import io
import pickle
import zipfile
from pathlib import Path
from typing import Any

import torch
from torch.distributed.checkpoint import metadata
from torch.distributed.checkpoint.filesystem import FileSystemReader

from apex.io.storage import file_sha256

_RECORDS = {
    ("torch", "Size"),
    ("torch.serialization", "_get_layout"),
    ("torch.distributed.checkpoint.filesystem", "_StorageInfo"),
    ("pathlib", "PosixPath"),
    ("pathlib._local", "PosixPath"),
    *(("torch", name) for name, value in vars(torch).items() if isinstance(value, torch.dtype)),
    *(
        (metadata.__name__, name)
        for name, value in vars(metadata).items()
        # torch would unpickle, with no limits, an entry that is marked as bytes and not as a tensor.
        if getattr(value, "__module__", "") == metadata.__name__ and value is not metadata.BytesStorageMetadata
    ),
}


class TensorReader(FileSystemReader):
    """A checkpoint reader like torch's own, except that the pickled index may hold only torch's records."""

    def read_metadata(self, *args: Any, **kwargs: Any) -> metadata.Metadata:
        with Path(self.path, ".metadata").open("rb") as file:
            index: metadata.Metadata = _Unpickler(file).load()
        return index


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) not in _RECORDS:
            raise pickle.UnpicklingError(f"{module}.{name} has no place in a checkpoint")
        return super().find_class(module, name)


def is_intact(path: Path, size: int, sha256: str | None) -> bool:
    """Whether a file is as it was written. Without a checksum, those that torch keeps for each tensor are checked."""
    try:
        return path.stat().st_size == size and (file_sha256(path) == sha256 if sha256 else _has_right_crcs(path))
    except OSError:
        return False


def _has_right_crcs(path: Path) -> bool:
    """Whether a shard passes its CRCs. It is a row of zip archives, one for each tensor, which the index locates."""
    with path.open("rb") as file:
        try:
            for entry in TensorReader(path.parent).read_metadata().storage_data.values():
                if entry.relative_path == path.name:
                    file.seek(entry.offset)
                    if zipfile.ZipFile(io.BytesIO(file.read(entry.length))).testzip():
                        return False
        except Exception:  # A damaged pickle or archive may raise anything.
            return False
    return True
