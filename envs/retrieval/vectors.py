"""Encoding a corpus into a file of vectors, on every GPU. An interrupted encoding resumes from the last whole block."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from apex.core import Corpus, Passage
from apex.core.progress import progress

if TYPE_CHECKING:
    from apex.models import DualEncoder

_BLOCK = 256
_BLOCKS_ON_A_GPU = 32


def passage_text(passage: Passage) -> str:
    """Return the text from which a passage's vector is made."""
    return f"{passage.title}\n{passage.text}".strip()


def encode(corpus: Corpus, encoder: "DualEncoder", path: Path) -> NDArray[np.float16]:
    """Encode the corpus into `path` as raw float16, and return that as a memory-mapped [passages, width] array."""
    block_bytes, encoders = _BLOCK * encoder.width * 2, encoder.for_indexing()
    share = _BLOCK if encoders == [encoder] else _BLOCK * _BLOCKS_ON_A_GPU

    def encoded(own: "DualEncoder", start: int) -> bytes:
        texts = [passage_text(corpus[i]) for i in range(start, min(start + share, len(corpus)))]
        return own.passages(texts).astype(np.float16).tobytes()

    with path.open("ab") as file, progress("encoding") as report, ThreadPoolExecutor(len(encoders)) as threads:
        done = min(file.tell(), len(corpus) * encoder.width * 2) // block_bytes
        file.truncate(done * block_bytes)
        for start in range(done * _BLOCK, len(corpus), share * len(encoders)):
            end = min(start + share * len(encoders), len(corpus))
            file.writelines(threads.map(encoded, encoders, range(start, end, share)))
            file.flush()
            os.fsync(file.fileno())
            report(end, len(corpus), "")
    shape = (len(corpus), encoder.width)
    return np.memmap(path, np.float16, "r", shape=shape) if len(corpus) else np.zeros(shape, np.float16)
