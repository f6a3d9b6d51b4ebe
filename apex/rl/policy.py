"""What RL asks of the agent that it trains."""

from collections.abc import Sequence
from typing import Protocol

from apex.core import Episode


class Policy(Protocol):
    """A sampler of episodes: a `Planner`, a `ChainPolicy`, or a method's own, as in joint RL and Search-R1."""

    max_new_tokens: int
    """The most tokens that one turn may have."""
    runs_its_plans: bool
    """Whether its episodes come already executed."""

    def plan(
        self, questions: Sequence[str], samples: int = 1, temperature: float = 0.0, seed: int = 0
    ) -> list[Episode]:
        """Return `samples` episodes for each question, in order."""
