"""What every part is given."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

Size = Literal["full", "small", "toy"]
"""`full` is for a GPU of 80 GB. `small` is `toy`, but with more tests and minutes of training."""
Record = Callable[[Mapping[str, Any]], None]
"""Adds figures to a part's result, and writes it at once, so that a later failure does not lose them."""


@dataclass(frozen=True)
class Options:
    device: str
    size: Size
    time_limit: float
    """The seconds after which a part is stopped."""


class CheckFailed(Exception):
    """A part ran to its end, and what it found does not pass."""
