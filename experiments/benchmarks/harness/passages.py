"""Generated passages and queries, whose words are as unevenly common as real ones are."""

import json
import string
from collections.abc import Iterator
from itertools import islice, product
from pathlib import Path

import numpy as np

from apex.io.storage import replacing

_VOCABULARY = 2_000_000
_WORDS = 100


def texts(count: int, words: int, seed: int) -> Iterator[list[str]]:
    """By Zipf's law, less the thirty commonest words, which would be stop words."""
    spelled = np.array(["".join(w) + "x" for w in islice(product(string.ascii_lowercase, repeat=5), _VOCABULARY)])
    ends, random = np.cumsum(1 / np.arange(30, 30 + _VOCABULARY) ** 1.1), np.random.default_rng(seed)
    for start in range(0, count, 10_000):
        yield from spelled[ends.searchsorted(random.random((min(10_000, count - start), words)) * ends[-1])].tolist()


def write_corpus(path: Path, count: int) -> None:
    with replacing(path) as temporary, temporary.open("w", encoding="utf-8") as file:
        for number, words in enumerate(texts(count, _WORDS + 2, seed=0)):
            print(json.dumps({"id": number, "title": " ".join(words[:2]), "text": " ".join(words[2:])}), file=file)


def queries(count: int) -> list[str]:
    return [" ".join(words) for words in texts(count, 6, seed=1)]
