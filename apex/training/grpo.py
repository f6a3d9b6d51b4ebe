"""GRPO and its variants, for the planner: sample a group of plans per question, run and score them, and update."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

from apex.agents import Overrides, Planner, execute
from apex.core import Credit, Environment, Episode, Example, Reward, Score
from apex.core.errors import require
from apex.core.groups import question_groups
from apex.core.hashing import derive_seed
from apex.models import LanguageModel, Tuning
from apex.training.advantages import Baseline, group_advantages, mix_normalized
from apex.training.loop import Schedule
from apex.training.order import Order
from apex.training.policy_update import PolicyUpdate, UpdateSettings


@dataclass(frozen=True)
class GrpoSettings(UpdateSettings):
    tuning: Tuning = Tuning()
    steps: int = 100
    """0 skips the stage."""
    questions: int = 8
    """Per step."""
    samples: int = 8
    """Per question."""
    max_questions: int = 0
    """RL draws from this many of the training questions, chosen at random. 0: from all."""
    balance_groups: bool = False
    """Whether n questions that share steps are drawn as often as √n that do not, so that RL cannot live off them."""
    baseline: Baseline = "mean"
    """What a reward is measured from: its group's mean, or that of the others in its group."""
    normalize_terms: bool = False
    """Whether each term is put in its own standard deviations within the group, before the terms are mixed."""
    scale_advantages: bool = True
    """Whether advantages are divided by their group's spread, which makes a small difference count like a large one."""
    decay: bool = False
    """Whether the learning rate falls to 0 over `steps`."""
    execute_share: float = 1.0
    """The share of questions whose plans are run. The rest get the plan terms alone, if the reward has any."""
    validate_every: int = 10
    """0 makes no choice on `val`."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.steps >= 0 and self.validate_every >= 0, "steps and validate_every must be 0 or more")
        require(self.max_questions >= 0, "max_questions must be 0 or more")
        require(0 < self.execute_share <= 1, "execute_share must be above 0 and at most 1")
        require(self.questions > 0, "questions must be above 0")
        require(self.samples > 1, "samples must be 2 or more: a plan is judged against the rest of its group")


@dataclass(frozen=True)
class Rollout:
    example: Example
    episode: Episode
    score: Score
    advantage: float


@dataclass(frozen=True)
class Problem:
    """What the planner is trained on."""

    train: Sequence[Example]
    val: Sequence[Example]
    reward: Reward
    environment: Environment | None = None
    """Needed only by a reward with an execution term."""
    credit: Credit | None = None
    """Gives training's plans gold answers for `#k`. Validation, like evaluation, gets none."""


class Questions:
    """The questions of each step of RL."""

    def __init__(self, examples: Sequence[Example], reward: Reward, settings: GrpoSettings, seed: int) -> None:
        self._usable, self._size = list(filter(reward.judges, examples)), settings.questions
        if settings.max_questions:  # A smaller pool is part of a larger one.
            pool = Order(len(self._usable), seed).batch(1, min(settings.max_questions, len(self._usable)))
            self._usable = [self._usable[position] for position in sorted(pool)]
        groups = question_groups(self._usable) if settings.balance_groups else None
        self._order = Order(len(self._usable), seed, groups, [example.weight for example in self._usable])

    def batch(self, step: int) -> list[Example]:
        return [self._usable[i] for i in self._order.batch(step, self._size)]


class GrpoTrainer:
    def __init__(
        self,
        model: LanguageModel,
        planner: Planner,
        problem: Problem,
        settings: GrpoSettings,
        seed: int = 0,
        on_rollouts: Callable[[int, Sequence[Rollout]], None] | None = None,
    ) -> None:
        """`planner` must sample from `model`."""
        self._planner, self._settings, self._seed, self._on_rollouts = planner, settings, seed, on_rollouts
        self._reward, self._environment, self._credit = problem.reward, problem.environment, problem.credit
        self._reward.check(problem.train)
        self._questions = Questions(problem.train, self._reward, settings, seed)
        self._val = self._ration([example for example in problem.val if self._reward.judges(example)])
        self.schedule = Schedule(settings.steps, settings.validate_every if self._val else 0)
        model.tune(settings.tuning, seed)
        self._update = PolicyUpdate(model, settings, decay_steps=settings.steps if settings.decay else math.inf)
        self.optimizer = self._update.optimizer

    def step(self, step: int) -> dict[str, float]:
        return self.train_on(self._questions.batch(step), step)

    def train_on(self, batch: Sequence[Example], step: int) -> dict[str, float]:
        """One step, on questions of the caller's choice."""
        settings, clock = self._settings, [time.perf_counter()]
        examples = [example for example in self._ration(batch) for _ in range(settings.samples)]
        seed = derive_seed(self._seed, "sample", step)
        with self._update.sampling():
            episodes = self._planner.plan([e.question for e in batch], settings.samples, settings.temperature, seed)
        clock.append(time.perf_counter())
        episodes = self._execute(examples, episodes, self._credit)
        clock.append(time.perf_counter())
        scores = self._reward.score(examples, episodes, step, settings.steps)
        weights = self._reward.weights(step, settings.steps)
        advantages = _advantages(scores, weights, settings)
        clock.append(time.perf_counter())
        metrics = self._update([e.turns[0] for e in episodes], advantages, step, self._planner.max_new_tokens)
        clock.append(time.perf_counter())

        if self._on_rollouts:
            self._on_rollouts(step, [Rollout(*row) for row in zip(examples, episodes, scores, advantages, strict=True)])
        logprobs = [logprob for episode in episodes for logprob in episode.turns[0].logprobs]
        return {
            **_summary(episodes, scores),
            **{f"weight/{name}": weight for name, weight in weights.items()},
            **{
                f"left_out/{name}": sum(s.terms[name] is None for s in scores) / settings.samples
                for name in scores[0].terms
            },
            **metrics,
            "entropy": -fmean(logprobs),
            "tokens": len(logprobs),
            "tied_groups": fmean(
                not any(advantages[i : i + settings.samples]) for i in range(0, len(scores), settings.samples)
            ),
            **{
                f"time/{name}": clock[i + 1] - clock[i]
                for i, name in enumerate(("sample", "execute", "score", "update"))
            },
        }

    def validate(self) -> dict[str, float]:
        """Greedy plans, under the weights of step 0 so that annealing does not move the yardstick."""
        episodes = self._execute(self._val, self._planner.plan([example.question for example in self._val]))
        summary = _summary(episodes, self._reward.score(self._val, episodes, 0, self._settings.steps))
        return {"val_score": summary.pop("reward")} | {f"val_{key}": value for key, value in summary.items()}

    def snapshot(self) -> Any:
        return self._environment.snapshot() if self._environment else None

    def restore(self, snapshot: Any) -> None:
        if self._environment:
            self._environment.restore(snapshot)

    def _ration(self, examples: Sequence[Example]) -> list[Example]:
        """Past `execute_share`, a question is treated as one with no evidence."""
        allowed, rationed = math.ceil(self._settings.execute_share * len(examples)), []
        for example in examples:
            allowed -= self._reward.executes(example)
            unexecuted = replace(example, has_evidence=False)
            rationed.append(unexecuted if allowed < 0 and self._reward.judges(unexecuted) else example)
        return rationed

    def _execute(
        self, examples: Sequence[Example], episodes: list[Episode], credit: Credit | None = None
    ) -> list[Episode]:
        chosen = [position for position, example in enumerate(examples) if self._reward.executes(example)]
        if not chosen:
            return episodes
        if self._environment is None:
            raise ValueError("this reward has an execution term, so the problem needs an environment")
        plans = [episodes[i] for i in chosen]
        given = credit.gold_answers([examples[i] for i in chosen], plans) if credit else ()
        executed = dict(zip(chosen, execute(self._environment, plans, list(map(Overrides, given))), strict=True))
        return [executed.get(position, episode) for position, episode in enumerate(episodes)]


def _advantages(scores: Sequence[Score], weights: Mapping[str, float], settings: GrpoSettings) -> list[float]:
    size = settings.samples
    totals = mix_normalized(scores, weights, size) if settings.normalize_terms else [score.total for score in scores]
    return group_advantages(totals, size, settings.scale_advantages, settings.baseline)


def _summary(episodes: Sequence[Episode], scores: Sequence[Score]) -> dict[str, float]:
    terms = {name: [value for s in scores if (value := s.terms[name]) is not None] for name in scores[0].terms}
    return {
        "reward": fmean(score.total for score in scores),
        **{f"reward/{name}": fmean(values) for name, values in terms.items() if values},
        "format_rate": fmean(episode.plan is not None for episode in episodes),
    }
