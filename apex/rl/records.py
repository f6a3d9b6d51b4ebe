"""The plain data that passes through an RL step: rollouts, their groups, and the batch that the learner gets."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from apex.core import Episode, Example, Score, Turn

Advantages = Sequence[float | Sequence[float]]
"""For each rollout, either one advantage, or one for each of its sampled tokens."""


@dataclass(frozen=True)
class Rollout:
    """One sampled episode, with its reward."""

    example: Example
    episode: Episode
    score: Score
    """`score.total` is the reward, and `score.terms` has each term's unweighted value."""
    weights: Mapping[str, float]
    """Each term's weight at this step of training."""
    step_scores: Sequence[Mapping[str, float]] = ()
    step_of_token: Sequence[int | None] = ()

    def step_rewards(self) -> list[dict[str, float]]:
        """Return, for each step of the plan, the values of the terms that judge single steps."""
        return list(map(dict, self.step_scores))

    def token_steps(self) -> list[int | None]:
        """Return, for each sampled token, the position of the step that it writes, or None if it writes no step."""
        return list(self.step_of_token)


@dataclass(frozen=True)
class Group:
    """The rollouts of one question, with their advantages."""

    rollouts: Sequence[Rollout]
    advantages: Advantages

    @property
    def is_tied(self) -> bool:
        """Whether no token has an advantage, so that the group teaches nothing."""
        return not any(map(np.any, self.advantages))


class Replayed(NamedTuple):
    """A turn of an earlier step, with the advantage that its rollout had in its group."""

    turn: Turn
    advantage: float


@dataclass(frozen=True)
class Batch:
    """All that the learner needs for one step."""

    step: int
    turns: Sequence[Turn]
    advantages: Advantages
    """For each turn, either one advantage, or one for each of its tokens."""
    max_new_tokens: int = 1
    temperature: float = 1.0
    """The temperature at which the turns were sampled."""
    replayed: Sequence[Replayed] = ()
    metrics: Mapping[str, float] = field(default_factory=dict)
    """What is logged of the rollouts."""

    @classmethod
    def from_json(cls, stored: Mapping[str, Any], temperature: float) -> "Batch":
        """Rebuild the batch that a checkpoint holds. `temperature` is for release 0.1.0, which stored none.

        Releases up to 0.2.0 had other names for two fields, no step, and no advantage for a replayed turn.
        """

        def turn(fields: Mapping[str, Any]) -> Turn:
            return Turn(fields["role"], *(tuple(fields[key]) for key in ("prompt_ids", "ids", "logprobs")))

        replayed = stored.get("replayed") or [(fields, 1.0) for fields in stored.get("imitated", ())]
        return cls(
            stored.get("step", 0),
            list(map(turn, stored["turns"])),
            stored["advantages"],
            stored.get("max_new_tokens") or stored["longest"],
            stored.get("temperature") or temperature,
            [Replayed(turn(fields), advantage) for fields, advantage in replayed],
            stored["metrics"],
        )
