"""The questions that RL trains and validates on, and the order in which it draws them."""

from collections.abc import Iterator, Sequence

from apex.core import Example, Reward
from apex.core.errors import require
from apex.core.groups import question_groups
from apex.core.hashing import derive_seed
from apex.rl.environment import PlanEnvironment
from apex.rl.settings import RlSettings
from apex.training.epoch_sampler import EpochSampler


def usable_questions(environment: PlanEnvironment, runs_every_plan: bool) -> tuple[list[Example], list[Example]]:
    """Return the questions of train and of val that the reward can judge, or refuse data that has none.

    A policy that runs every plan gets only questions with evidence, or it would train on readings of junk.
    """
    train, val = (
        [example for example in split if example.has_evidence or not runs_every_plan]
        for split in (environment.train, environment.val)
    )
    require(train, "this policy runs its plans, and no training question has its evidence in the corpus; add some")
    environment.reward.check(train)
    return list(filter(environment.reward.judges, train)), list(filter(environment.reward.judges, val))


class QuestionSampler:
    """A sampler of each step's questions, from those that the reward can judge."""

    def __init__(self, examples: Sequence[Example], reward: Reward, settings: RlSettings, seed: int) -> None:
        self._settings = settings
        self._seed = seed
        self._usable = list(filter(reward.judges, examples))
        if settings.max_questions:  # A smaller pool is part of a larger one.
            pool = EpochSampler(len(self._usable), seed).batch(1, min(settings.max_questions, len(self._usable)))
            self._usable = [self._usable[position] for position in sorted(pool)]
        groups = question_groups(self._usable) if settings.balance_groups else None
        self._sampler = EpochSampler(len(self._usable), seed, groups, [example.weight for example in self._usable])
        self.extra_draws = 0
        """How many draws dynamic sampling has added so far."""

    def draws(self, step: int) -> Iterator[tuple[list[Example], int]]:
        """Yield a step's questions with the seed of their samples, and then further draws, up to `max_draws`."""
        for draw in range(self._settings.max_draws):
            self.extra_draws += draw > 0
            number = step + self.extra_draws
            yield self.batch(number), derive_seed(self._seed, "sample", number)

    def batch(self, number: int) -> list[Example]:
        """Return the questions of a draw, counted from 1."""
        return [self._usable[position] for position in self._sampler.batch(number, self._settings.questions)]
