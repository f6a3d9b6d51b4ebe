"""What a search controller sees and chooses."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple, Protocol


class Move(IntEnum):
    ACCEPT = 0
    AGAIN = 1
    """Search with a new query."""
    WIDER = 2
    """Search with the same query, for more passages."""


class Signals(NamedTuple):
    """How a step stands after a search has been read. Each is from 0 to 1."""

    declined: float
    confidence: float
    """The geometric mean of the probabilities of the reply's tokens."""
    weakest: float
    """The lowest of those probabilities."""
    quoted: float
    """Whether the reply is in the passages."""
    coverage: float
    """The share of the step's words that the passages have."""
    repeated: float
    """Whether the round before gave the same answer."""
    answered: float
    """Whether an earlier round gave any."""
    progress: float
    """The share of the allowed rounds that is used."""


@dataclass(frozen=True)
class Outcome:
    """A step after a search, with all that may follow."""

    signals: Signals
    f1: float
    """Of the answer that accepting would give."""
    after: dict[Move, "Outcome"]
    """Empty in the last round."""


class Controller(Protocol):
    def decide(self, signals: Sequence[Signals]) -> list[Move]: ...
