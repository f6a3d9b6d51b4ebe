"""The observations and actions of a search controller, which decides whether a step searches again."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple, Protocol


class Move(IntEnum):
    """A controller's action after a search."""

    ACCEPT = 0
    AGAIN = 1
    """Search with a new query."""
    WIDER = 2
    """Search with the same query, for more passages."""


class Signals(NamedTuple):
    """A controller's observation of a step, after a search has been read. Each field is from 0 to 1."""

    declined: float
    """Whether the reader declined to answer."""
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
    """Whether any earlier round gave an answer."""
    progress: float
    """The share of the allowed rounds that is used."""


@dataclass(frozen=True)
class Outcome:
    """A node in the tree of a step's possible searches."""

    signals: Signals
    f1: float
    """The F1 of the answer that accepting here would give."""
    after: dict[Move, "Outcome"]
    """The node that each further search leads to. It is empty in the last round."""


class Controller(Protocol):
    """A policy that decides, after each search, whether to accept the answer or search again."""

    def decide(self, signals: Sequence[Signals]) -> list[Move]:
        """Return a move for each observation."""
