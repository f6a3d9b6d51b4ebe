"""Text as a Gymnasium space."""

from typing import Any

from gymnasium import spaces


class AnyText(spaces.Text):
    """A space of text in any script. Gymnasium's own `Text` takes only a listed alphabet."""

    def __init__(self, max_length: int) -> None:
        super().__init__(max_length, min_length=0)

    def contains(self, x: Any) -> bool:
        return isinstance(x, str) and len(x) <= self.max_length
