"""What an answering method is given, and what it must do."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from apex.agents.planner import Planner
from apex.core import Environment, Episode, Plan


@dataclass(frozen=True)
class Kit:
    environment: Environment
    planner: Callable[[], Planner]
    """Loads the planner, so that a method without one does not pay for it."""
    gold_plans: Sequence[Plan] = ()
    """One per question. Only a method that declares `needs_gold_plans` gets them."""


class Method(Protocol):
    @property
    def needs_gold_plans(self) -> bool: ...

    def answer(self, questions: Sequence[str], kit: Kit) -> list[Episode]: ...
