"""The environment of a planner: questions, a frozen executor over a retriever, and a reward.

Our loop, `apex audit`, `apex score` and other trainers all score plans through it, so they cannot disagree.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

from apex.agents.execution import Overrides, execute
from apex.core import Credit, Environment, Episode, Example, Need, Reward, RewardContext, Score
from apex.core.data import EXECUTION_NEEDS, RUN_NEEDS
from apex.rl.records import Rollout
from apex.rl.token_steps import Decode, token_steps


@dataclass
class PlanEnvironment:
    """What runs plans as far as a reward needs, and scores them. Its methods take an example for each episode."""

    reward: Reward
    train: Sequence[Example] = ()
    val: Sequence[Example] = ()
    search: Environment | None = None
    """The turn-based environment that runs steps. With none, plans get only the terms that need no run."""
    context: RewardContext | None = None
    credit: Credit | None = None
    """It gives training's plans gold answers for `#k`."""
    compose: bool = True
    """Whether training's answers are composed by the executor, or are those of the last steps."""
    answers_val: bool = False
    """Whether, outside training, every question with an answer and evidence is answered, whatever the reward needs."""

    def answers(self, example: Example, training: bool = True) -> bool:
        """Whether this question's plans are run to their final answers."""
        is_asked = self.answers_val and not training and example.meets(frozenset({Need.ANSWER, Need.EXECUTION}))
        return is_asked or Need.EXECUTION in self.reward.needs(example)

    def execute(
        self, examples: Sequence[Example], episodes: Sequence[Episode], share: float = 1.0, training: bool = True
    ) -> list[Episode]:
        """Run each valid plan as far as its question's terms need. Outside `training`, run it as evaluation does.

        Only the first `share` of the questions are run, if the rest have terms that judge a plan alone.
        """
        share = 1.0 if self.answers_val and not training else share
        result = [
            replace(episode, plan_only=True) if skipped else episode
            for episode, skipped in zip(episodes, self._skipped(examples, share), strict=True)
        ]
        needs = [{Need.EXECUTION} if self.answers(e, training) else self.reward.needs(e) for e in examples]
        depths = [next((need for need in EXECUTION_NEEDS if need in each), None) for each in needs]
        for depth in EXECUTION_NEEDS:
            chosen = [i for i, episode in enumerate(result) if depths[i] == depth and episode.plan]
            chosen = [i for i in chosen if not result[i].plan_only]
            if chosen and self.search:
                plans = [result[i] for i in chosen]
                gold = (
                    self.credit.gold_answers([examples[i] for i in chosen], plans) if self.credit and training else ()
                )
                ended = execute(
                    self.search,
                    plans,
                    list(map(Overrides, gold)),
                    compose=depth == Need.EXECUTION and (self.compose or not training),
                    read_last=depth != Need.SEARCHES,
                )
                for position, episode in zip(chosen, ended, strict=True):
                    result[position] = episode
        return result

    def rollouts(
        self,
        examples: Sequence[Example],
        episodes: Sequence[Episode],
        step: int = 0,
        total_steps: int = 1,
        decode: Decode | None = None,
    ) -> list[Rollout]:
        """Score executed episodes at a step of training. Given `decode`, score their single steps too."""
        scores = self.reward.score(examples, episodes, step, total_steps, self.context)
        weights = self.reward.weights(step, total_steps)
        rollouts = [Rollout(*row, weights) for row in zip(examples, episodes, scores, strict=True)]
        if decode is None:
            return rollouts
        return [
            replace(rollout, step_scores=step_scores, step_of_token=token_steps(rollout.episode, decode))
            for rollout, step_scores in zip(rollouts, self.score_steps(examples, episodes), strict=True)
        ]

    def score_steps(self, examples: Sequence[Example], episodes: Sequence[Episode]) -> list[list[dict[str, float]]]:
        """Return, for each step of each executed episode, its value under each term that judges single steps."""
        return self.reward.score_steps(examples, episodes, self.context)

    def score_plans(
        self, examples: Sequence[Example], episodes: Sequence[Episode], step: int = 0, total_steps: int = 1
    ) -> list[Score]:
        """Run plans as training does, and return their rewards."""
        executed = self.execute(examples, episodes)
        return [rollout.score for rollout in self.rollouts(examples, executed, step, total_steps)]

    def plan_rewards(self, examples: Sequence[Example], episodes: Sequence[Episode]) -> list[float]:
        """Return what each plan earns at step 0 for its content, without a run and without the format term."""
        return self.reward.plan_rewards(examples, episodes)

    def snapshot(self) -> Any:
        """Return the steps that it remembers, as JSON data."""
        return self.search.snapshot() if self.search else None

    def restore(self, snapshot: Any) -> None:
        """Remember what `snapshot` returned."""
        if self.search:
            self.search.restore(snapshot)

    def _skipped(self, examples: Sequence[Example], share: float) -> list[bool]:
        """Return, for each example, whether its plan gets only the terms that need no run."""
        if self.search is None and self.context is None:
            return [True] * len(examples)
        questions = [list(copies) for _, copies in groupby(examples, key=id)]
        allowed = math.ceil(share * len(questions))
        skipped: list[bool] = []
        for copies in questions:
            allowed -= bool(self.reward.needs(copies[0]) & RUN_NEEDS)
            skipped += [allowed < 0 and self.reward.judges(copies[0], plan_only=True)] * len(copies)
        return skipped
