"""Search controllers: the fixed rule, and a small network that PPO trains."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from apex.core.control import Move, Signals
from apex.core.errors import InputError
from apex.io.storage import read_versioned, write_json

FORMAT = 1
_FILE = "controller.json"
Layer = tuple[list[list[float]], list[float]]
"""A linear layer's weights, as [outputs, inputs], and its biases."""


class FixedRule:
    """A `Controller` that searches again if the reader declined."""

    def decide(self, signals: Sequence[Signals]) -> list[Move]:
        return [Move.AGAIN if each.declined else Move.ACCEPT for each in signals]


@dataclass(frozen=True)
class LearnedController:
    """A `Controller` that takes the move which a small network scores highest."""

    layers: Sequence[Layer]
    """The network's layers, which have tanh between them. The last gives a score per move."""

    def decide(self, signals: Sequence[Signals]) -> list[Move]:
        values = np.array(signals, dtype=float).reshape(-1, len(Signals._fields))
        for depth, (weights, biases) in enumerate(self.layers):
            values = (np.tanh(values) if depth else values) @ np.array(weights).T + biases
        return [Move(best) for best in values.argmax(1)]

    def save(self, folder: Path) -> None:
        """Write the network into the folder as JSON."""
        write_json(folder / _FILE, {"format": FORMAT, "signals": Signals._fields, "layers": self.layers})

    @classmethod
    def load(cls, folder: Path) -> "LearnedController":
        """Read the controller that `save` wrote, and refuse a damaged one."""
        stored = read_versioned(folder / _FILE, FORMAT)
        try:
            controller = cls(stored["layers"])
            controller.decide([Signals(*[0.0] * len(Signals._fields))])
        except (KeyError, ValueError, TypeError) as error:
            raise InputError(f"{folder / _FILE}: is damaged; restore it from a copy") from error
        return controller
