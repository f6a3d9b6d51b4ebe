"""Passages on disk, memory-mapped so that the processes of a node share one copy."""

import hashlib
import json
import mmap
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from apex.core.data import Passage
from apex.core.storage import read_versioned, replacing, write_json

FORMAT = 1


class Corpus:
    def __init__(self, folder: Path) -> None:
        header = read_versioned(folder / "corpus.json", FORMAT)
        self.fingerprint: str = header["sha256"]
        self.pooled: bool = header["pooled"]
        self._offsets = np.load(folder / "offsets.npy", mmap_mode="r")
        with (folder / "passages.jsonl").open("rb") as file:
            self._lines = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if len(self) else b""

    @classmethod
    def write(cls, passages: Iterable[Passage], folder: Path, pooled: bool = False) -> "Corpus":
        offsets, sha256 = [0], hashlib.sha256()
        with replacing(folder) as temporary:
            temporary.mkdir()
            with (temporary / "passages.jsonl").open("wb") as file:
                for passage in passages:
                    line = json.dumps(vars(passage)).encode() + b"\n"
                    sha256.update(line)
                    offsets.append(offsets[-1] + file.write(line))
            np.save(temporary / "offsets.npy", np.array(offsets, dtype=np.int64))
            write_json(temporary / "corpus.json", {"format": FORMAT, "sha256": sha256.hexdigest(), "pooled": pooled})
        return cls(folder)

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def __getitem__(self, position: int) -> Passage:
        return Passage(**json.loads(self._lines[self._offsets[position] : self._offsets[position + 1]]))

    def __iter__(self) -> Iterator[Passage]:
        return (self[position] for position in range(len(self)))
