"""Hashes and seeds that are the same in every process."""

import hashlib
import json
from collections.abc import Iterator
from itertools import count

_ENCODER = json.JSONEncoder(sort_keys=True)


def digest(value: object, length: int = 16) -> str:
    """Return the first `length` hex digits of the SHA-256 of JSON data."""
    return hashlib.sha256(_ENCODER.encode(value).encode()).hexdigest()[:length]


def derive_seed(*parts: object) -> int:
    """Return a seed for one purpose, such as one step of one stage, so that resuming needs no generator state."""
    return int(digest(parts), 16) >> 1


def seed_stream(*parts: object) -> Iterator[int]:
    """Return an endless stream of seeds, for a purpose that draws several times."""
    return (derive_seed(*parts, number) for number in count())


def hash64(text: str) -> int:
    """Return a 64-bit hash of the text."""
    return int.from_bytes(hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=8).digest())
