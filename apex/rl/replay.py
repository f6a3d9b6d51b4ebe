"""Self-imitation (arXiv 1806.05635): RL keeps the plans that beat their group, and trains on them again.

Policy gradient takes one step on such a plan and then drops it, though finding it was most of the cost.
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace
from random import Random
from typing import Any

import numpy as np

from apex.core import Turn
from apex.core.errors import require
from apex.core.hashing import derive_seed
from apex.rl.records import Group, Replayed, Rollout

_KEPT_STEPS = 64
"""The buffer holds as many plans as this many steps draw from it."""


@dataclass(frozen=True)
class SelfImitationSettings:
    """How many kept plans each update imitates, and which plans are kept."""

    plans: int = 0
    """The number of kept plans in each update. 0 turns self-imitation off."""
    weight: float = 1.0
    """A replayed token counts this many times the advantage that its plan had."""
    min_reward: float = 0.0
    """Above 0, a plan is kept only if it earns this share of its terms' summed weights."""

    def __post_init__(self) -> None:
        require(self.plans >= 0 and self.weight > 0, "plans must be 0 or more, and weight above 0")
        require(0 <= self.min_reward <= 1, "min_reward must be from 0 to 1")


class ReplayBuffer:
    """The best rollout of each recent group that was not tied, with its advantage."""

    def __init__(self, settings: SelfImitationSettings, seed: int = 0) -> None:
        self._settings = settings
        self._seed = seed
        self._plans: deque[list[Replayed]] = deque(maxlen=_KEPT_STEPS * settings.plans)

    def add(self, groups: Sequence[Group]) -> None:
        """Keep each group's rollout with the highest advantage. Of equally good ones, the likeliest is kept."""
        for group in groups:
            advantage, best = max(
                zip((float(np.mean(each)) for each in group.advantages), group.rollouts, strict=True),
                key=lambda pair: (round(pair[0], 9), sum(sum(turn.logprobs) for turn in pair[1].episode.turns)),
            )
            if advantage > 0 and best.episode.turns and self._earns_enough(best):
                self._plans.append([Replayed(replace(turn, logprobs=()), advantage) for turn in best.episode.turns])

    def draw(self, step: int) -> list[Replayed]:
        """Return the turns that a step imitates. A plan is drawn in proportion to its advantage."""
        random = Random(derive_seed(self._seed, "imitate", step))
        drawn = sorted(self._plans, key=lambda plan: random.expovariate(plan[0].advantage))[: self._settings.plans]
        return [turn for plan in drawn for turn in plan]

    def snapshot(self) -> list[Any]:
        """Return the plans, as JSON data."""
        return [[[turn.role, turn.prompt_ids, turn.ids, advantage] for turn, advantage in plan] for plan in self._plans]

    def restore(self, snapshot: list[Any]) -> None:
        """Hold the plans that `snapshot` returned. Release 0.2.0 stored no advantage, and its plans get 1."""

        def replayed(role: str, prompt: list[int], ids: list[int], advantage: float = 1.0) -> Replayed:
            return Replayed(Turn(role, tuple(prompt), tuple(ids)), advantage)

        self._plans.clear()
        self._plans.extend([replayed(*turn) for turn in plan] for plan in snapshot)

    def _earns_enough(self, rollout: Rollout) -> bool:
        most = sum(max(rollout.weights[name], 0) for name, value in rollout.score.terms.items() if value is not None)
        return not self._settings.min_reward or rollout.score.total >= self._settings.min_reward * most
