"""Encoding a corpus into a file of vectors. An interrupted encoding resumes from the last whole block."""

import os
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from apex.core import Corpus
from apex.core.progress import progress
from apex.models import DualEncoder

_BLOCK = 256


def encode(corpus: Corpus, encoder: DualEncoder, path: Path) -> NDArray[np.float16]:
    """Encode the corpus into `path` as raw float16, and return that as a memory-mapped [passages, width] array."""
    block_bytes = _BLOCK * encoder.width * 2
    with path.open("ab") as file, progress("encoding") as report:
        done = min(file.tell(), len(corpus) * encoder.width * 2) // block_bytes
        file.truncate(done * block_bytes)
        for start in range(done * _BLOCK, len(corpus), _BLOCK):
            passages = [corpus[i] for i in range(start, min(start + _BLOCK, len(corpus)))]
            file.write(
                encoder.passages([f"{p.title}\n{p.text}".strip() for p in passages]).astype(np.float16).tobytes()
            )
            file.flush()
            os.fsync(file.fileno())
            report(start + len(passages), len(corpus), "")
    shape = (len(corpus), encoder.width)
    return np.memmap(path, np.float16, "r", shape=shape) if len(corpus) else np.zeros(shape, np.float16)
