"""Self-imitation (arXiv 1806.05635): RL keeps the plans that solved a hard question, and trains on them again.

Policy gradient takes one step on such a plan and then drops it, though finding it was most of the cost.
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from random import Random
from typing import Any

from apex.core import Turn
from apex.core.errors import require
from apex.training.advantages import Rollout

_KEPT_STEPS = 64
"""The buffer holds as many plans as this many steps draw from it."""


@dataclass(frozen=True)
class SelfImitationSettings:
    """How many kept plans each update imitates, and which plans are kept."""

    plans: int = 0
    """The number of kept plans in each update. 0 turns self-imitation off."""
    weight: float = 1.0
    """What a token of theirs counts, as if it were its advantage."""
    min_reward: float = 0.9
    """A rollout succeeds if it earns this share of its terms' summed weights."""

    def __post_init__(self) -> None:
        require(self.plans >= 0 and self.weight > 0, "plans must be 0 or more, and weight above 0")
        require(0 < self.min_reward <= 1, "min_reward must be above 0 and at most 1")


class SuccessBuffer:
    """The best rollout of each recent group in which some rollouts succeeded and some did not."""

    def __init__(self, settings: SelfImitationSettings) -> None:
        self._settings, self._kept = settings, deque[list[Turn]](maxlen=_KEPT_STEPS * settings.plans)

    def add(self, group: Sequence[Rollout]) -> None:
        """Keep the group's best rollout if the group is of that kind. Of equally good ones, the likeliest is kept."""
        good = list(filter(self._succeeded, group))
        if 0 < len(good) < len(group):
            best = max(good, key=lambda r: (r.score.total, sum(sum(turn.logprobs) for turn in r.episode.turns)))
            self._kept.append([Turn(turn.role, turn.prompt_ids, turn.ids) for turn in best.episode.turns])

    def draw(self, seed: int) -> list[Turn]:
        """Return the turns of the rollouts that one update imitates."""
        drawn = Random(seed).sample(self._kept, min(len(self._kept), self._settings.plans))
        return [turn for turns in drawn for turn in turns]

    def snapshot(self) -> list[Any]:
        """Return what is kept, as JSON data."""
        return [[[turn.role, turn.prompt_ids, turn.ids] for turn in turns] for turns in self._kept]

    def restore(self, snapshot: list[Any]) -> None:
        """Keep what `snapshot` returned."""
        self._kept.clear()
        self._kept.extend([Turn(role, tuple(prompt), tuple(ids)) for role, prompt, ids in turns] for turns in snapshot)

    def _succeeded(self, rollout: Rollout) -> bool:
        most = sum(max(rollout.weights[name], 0) for name, value in rollout.score.terms.items() if value is not None)
        return rollout.score.total >= self._settings.min_reward * most
