"""What RL trains on: the questions with their reward and environment, and the order in which they are drawn."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from apex.core import Credit, Environment, Example, Reward
from apex.core.errors import require
from apex.core.groups import question_groups
from apex.training.epoch_sampler import EpochSampler
from apex.training.grpo_settings import GrpoSettings


@dataclass(frozen=True)
class Problem:
    """The questions, reward and environment on which a policy is trained."""

    train: Sequence[Example]
    val: Sequence[Example]
    reward: Reward
    environment: Environment | None = None
    """The environment that runs plans. Only a reward with an execution term needs it."""
    credit: Credit | None = None
    """Gives training's plans gold answers for `#k`. Validation, like evaluation, gets none."""

    def with_evidence(self) -> "Problem":
        """Keep only the questions with evidence, or a policy that runs every plan would train on readings of junk."""
        train, val = ([example for example in split if example.has_evidence] for split in (self.train, self.val))
        require(train, "this policy runs its plans, and no training question has its evidence in the corpus; add some")
        return replace(self, train=train, val=val)


class Questions:
    """A sampler of the questions for each step of RL, from those that the reward can judge."""

    def __init__(self, examples: Sequence[Example], reward: Reward, settings: GrpoSettings, seed: int) -> None:
        self._usable, self._size = list(filter(reward.judges, examples)), settings.questions
        if settings.max_questions:  # A smaller pool is part of a larger one.
            pool = EpochSampler(len(self._usable), seed).batch(1, min(settings.max_questions, len(self._usable)))
            self._usable = [self._usable[position] for position in sorted(pool)]
        groups = question_groups(self._usable) if settings.balance_groups else None
        self._sampler = EpochSampler(len(self._usable), seed, groups, [example.weight for example in self._usable])

    def batch(self, step: int) -> list[Example]:
        """Return the questions of a step, counted from 1."""
        return [self._usable[i] for i in self._sampler.batch(step, self._size)]
