"""A corpus on disk, memory-mapped so that the processes of a node share one copy."""

import hashlib
import json
import mmap
from array import array
from collections.abc import Iterable, Iterator, Sized
from pathlib import Path

import numpy as np

from apex.core.corpus import KEYS
from apex.core.data import Passage
from apex.core.errors import InputError
from apex.core.hashing import hash64
from apex.core.progress import counted
from apex.io.storage import check_arrays, read_versioned, replacing, write_json

FORMAT = 1


class StoredCorpus:
    """A `Corpus` that is read from a folder made by `write`."""

    def __init__(self, folder: Path) -> None:
        header = read_versioned(folder / "corpus.json", FORMAT)
        self.folder = folder
        try:
            self.fingerprint: str = header["sha256"]
            self.pooled: bool = header["pooled"]
            self._offsets, self._hashes, self._positions = (
                np.asarray(np.load(folder / f"{name}.npy", mmap_mode="r"))
                for name in ("offsets", "hashes", "positions")
            )
            with (folder / "passages.jsonl").open("rb") as file:
                self._lines = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if len(self) else b""
            if len(self._lines) != self._offsets[-1]:
                raise ValueError("passages.jsonl has changed its size")
        except (OSError, ValueError, KeyError, EOFError) as error:
            raise InputError(f"{folder}: is damaged ({error}); restore it from a copy, or make it again") from error

    @classmethod
    def write(cls, passages: Iterable[Passage], folder: Path, pooled: bool = False) -> "StoredCorpus":
        """Store the passages in `folder` and open it. This holds 32 bytes in memory for each passage, and no text."""
        offsets, hashes, sha256 = array("q", [0]), [array("Q") for _ in KEYS], hashlib.sha256()
        with replacing(folder) as temporary:
            temporary.mkdir()
            with (temporary / "passages.jsonl").open("wb") as file:
                for passage in counted(
                    passages, "storing passages", len(passages) if isinstance(passages, Sized) else 0
                ):
                    line = json.dumps(vars(passage)).encode() + b"\n"
                    sha256.update(line)
                    offsets.append(offsets[-1] + file.write(line))
                    for column, key in zip(hashes, KEYS.values(), strict=True):
                        column.append(hash64(key(passage)))
            table = np.array(hashes, dtype=np.uint64)
            np.save(temporary / "offsets.npy", np.array(offsets, dtype=np.int64))
            np.save(temporary / "positions.npy", table.argsort(kind="stable").astype(np.uint32))
            np.save(temporary / "hashes.npy", np.sort(table))
            check_arrays(temporary)
            write_json(temporary / "corpus.json", {"format": FORMAT, "sha256": sha256.hexdigest(), "pooled": pooled})
        return cls(folder)

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def __getitem__(self, position: int) -> Passage:
        return Passage(**json.loads(self._lines[self._offsets[position] : self._offsets[position + 1]]))

    def __iter__(self) -> Iterator[Passage]:
        return (self[position] for position in range(len(self)))

    def sharing(self, key: str, passage: Passage) -> list[Passage]:
        """Return the passages with the same `id`, `text` or `title`, by its hash. A blank key matches nothing."""
        if not (wanted := KEYS[key](passage)):
            return []
        row, hashed = list(KEYS).index(key), np.uint64(hash64(wanted))
        start, end = self._hashes[row].searchsorted(hashed), self._hashes[row].searchsorted(hashed, "right")
        return [found for i in self._positions[row, start:end] if KEYS[key](found := self[i]) == wanted]
