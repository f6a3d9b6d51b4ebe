"""The half of RL that needs no gradient: sample a group of plans per question, run them, and score them."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import accumulate, pairwise
from statistics import fmean
from typing import Any, Protocol

import numpy as np

from apex.agents.execution import Overrides, execute
from apex.core import Credit, Episode, Example, Score, Turn
from apex.core.errors import require
from apex.core.hashing import derive_seed
from apex.training.advantages import AdvantageFunction, Advantages, Rollout, batch_scale, group_advantages
from apex.training.grpo_settings import GrpoSettings
from apex.training.problem import Problem, Questions
from apex.training.self_imitation import ReplayBuffer, Replayed
from apex.training.token_steps import token_steps


class Policy(Protocol):
    """A sampler of the episodes that RL trains on, such as a `Planner` or a `ChainPolicy`."""

    max_new_tokens: int
    """The most tokens that one turn may have."""
    runs_its_plans: bool
    """Whether its episodes come already executed."""

    def plan(
        self, questions: Sequence[str], samples: int = 1, temperature: float = 0.0, seed: int = 0
    ) -> list[Episode]:
        """Return `samples` episodes for each question, in order."""


@dataclass(frozen=True)
class Batch:
    """The part of a step's rollouts that the update needs."""

    turns: list[Turn]
    advantages: Advantages
    """For each turn, either one advantage, or one for each of its tokens."""
    longest: int
    """The most tokens that a turn may have."""
    metrics: dict[str, float]
    temperature: float = 0.0
    """The temperature at which it was sampled, or 0 for that of the settings."""
    imitated: Sequence[Replayed] = ()
    """The turns of earlier steps' best rollouts, for self-imitation."""

    @classmethod
    def from_json(cls, turns: list[dict[str, Any]], imitated: Sequence[Any] = (), **rest: Any) -> "Batch":
        """Rebuild a batch from its fields as JSON data. Release 0.2.0's imitated turns have no advantage, and get 1."""

        def turn(given: dict[str, Any]) -> Turn:
            return Turn(given["role"], *(tuple(given[key]) for key in ("prompt_ids", "ids", "logprobs")))

        pairs = [(given, 1.0) if isinstance(given, dict) else given for given in imitated]
        return cls(list(map(turn, turns)), imitated=[(turn(given), gain) for given, gain in pairs], **rest)


class Collector:
    """A source of scored rollouts for RL. A trainer uses only its methods, so it may be in another process."""

    def __init__(
        self,
        planner: Policy,
        problem: Problem,
        settings: GrpoSettings,
        seed: int = 0,
        on_rollouts: Callable[[int, Sequence[Rollout], Advantages], None] | None = None,
        advantage: AdvantageFunction = group_advantages,
        decode: Callable[[Sequence[int]], str] | None = None,
        sleep: Callable[[], None] = lambda: None,
        val_planner: Policy | None = None,
    ) -> None:
        """`decode` turns token ids into text, for `token_steps`. `sleep` frees the GPUs for the update.

        A planner that runs its plans without composing needs a `val_planner` that composes.
        """
        self._val_planner = val_planner or planner
        self._advantage, self._decode, self._sleep = advantage, decode, sleep
        problem = problem.with_evidence() if planner.runs_its_plans else problem
        problem.reward.check(problem.train)
        self._planner, self._settings, self._seed, self._on_rollouts = planner, settings, seed, on_rollouts
        self._reward, self._environment, self._credit = problem.reward, problem.environment, problem.credit
        self._questions = Questions(problem.train, problem.reward, settings, seed)
        self._temperature, self._extra_draws = settings.temperature, 0
        self._replay = ReplayBuffer(settings.self_imitation)
        self._val = self._limit_execution([example for example in problem.val if self._reward.judges(example)])

    def collect(self, step: int, questions: Sequence[Example] = ()) -> Batch:
        """Sample, run and score a group of rollouts for each of these questions, or else of the step's own.

        With dynamic sampling, further questions are drawn while too many groups are tied, and tied groups are left out.
        """
        settings, size, times = self._settings, self._settings.samples, defaultdict[str, float](float)
        rollouts, groups, signal = list[Rollout](), list[Advantages](), list[bool]()
        for draw in range(1 if questions else settings.max_draws):
            if sum(signal) >= settings.questions:
                break
            self._extra_draws += draw > 0
            drawn = self._roll_out(step, questions or self._questions.batch(step + self._extra_draws), times)
            started = time.perf_counter()
            groups += [self._checked(drawn[at : at + size]) for at in range(0, len(drawn), size)]
            times["time/score"] += time.perf_counter() - started
            rollouts += drawn
            signal = [any(map(np.any, group)) for group in groups]
        scale = batch_scale(groups) if settings.scale_by_batch else 1.0
        advantages = [np.divide(own, scale).tolist() for group in groups for own in group]
        imitated = self._replay.draw(derive_seed(self._seed, "imitate", step))
        for at in range(0, len(rollouts), size):
            self._replay.add(rollouts[at : at + size], advantages[at : at + size])
        if self._on_rollouts:
            self._on_rollouts(step, rollouts, advantages)
        if not settings.overlap:
            started = time.perf_counter()
            self._sleep()
            times["time/sleep"] = time.perf_counter() - started

        episodes, scores = [r.episode for r in rollouts], [r.score for r in rollouts]
        logprobs = [logprob for episode in episodes for turn in episode.turns for logprob in turn.logprobs]
        metrics = {
            **_summary(episodes, scores),
            **{f"weight/{name}": weight for name, weight in rollouts[0].weights.items()},
            **{f"left_out/{name}": sum(s.terms[name] is None for s in scores) / size for name in scores[0].terms},
            "entropy": -fmean(logprobs),
            "temperature": self._temperature,
            "tokens": len(logprobs),
            "groups": len(signal),
            "tied_groups": 1 - fmean(signal),
            **({"advantage_scale": scale} if settings.scale_by_batch else {}),
            **times,
        }
        dynamic = settings.max_draws > 1 and any(signal)
        kept = [i for i in range(len(episodes)) if signal[i // size] or not dynamic]
        turns = [turn for i in kept for turn in episodes[i].turns]
        by_turn = [own for i in kept for own in _by_turn(episodes[i], advantages[i])]
        batch = Batch(turns, by_turn, self._planner.max_new_tokens, metrics, self._temperature, imitated)
        self._temperature = next_temperature(self._temperature, metrics["entropy"], settings)
        return batch

    def _roll_out(self, step: int, questions: Sequence[Example], times: dict[str, float]) -> list[Rollout]:
        """Return the scored rollouts of one draw of questions, and add the time of each phase to `times`."""
        settings, clock = self._settings, [time.perf_counter()]
        examples = [example for example in self._limit_execution(questions) for _ in range(settings.samples)]
        seed = derive_seed(self._seed, "sample", step + self._extra_draws)
        episodes = self._planner.plan([e.question for e in questions], settings.samples, self._temperature, seed)
        clock.append(time.perf_counter())
        episodes = self._execute(examples, episodes, self._credit, settings.compose)
        clock.append(time.perf_counter())
        scores = self._reward.score(examples, episodes, step, settings.steps)
        clock.append(time.perf_counter())
        for name, (start, end) in zip(("sample", "execute", "score"), pairwise(clock), strict=True):
            times[f"time/{name}"] += end - start
        weights = self._reward.weights(step, settings.steps)
        by_step = cache(partial(self._reward.score_steps, examples, episodes))
        return [
            Rollout(*row, weights, partial(lambda at: by_step()[at], i), partial(token_steps, row[1], self._decode))
            for i, row in enumerate(zip(examples, episodes, scores, strict=True))
        ]

    def val_questions(self) -> int:
        """Return the number of questions of `val` that the reward can judge."""
        return len(self._val)

    def validate(self) -> dict[str, float]:
        """Score greedy plans on `val`, with composed answers as in evaluation.

        The reward has the weights of step 0, so that annealing does not move the score.
        """
        episodes = self._execute(self._val, self._val_planner.plan([example.question for example in self._val]))
        summary = _summary(episodes, self._reward.score(self._val, episodes, 0, self._settings.steps))
        return {"val_score": summary.pop("reward")} | {f"val_{key}": value for key, value in summary.items()}

    def snapshot(self) -> dict[str, Any]:
        """Return what the environment remembers and where sampling has got to, as JSON data."""
        memory = self._environment.snapshot() if self._environment else None
        sampling = {"temperature": self._temperature, "extra_draws": self._extra_draws}
        return {"memory": memory, "successes": self._replay.snapshot()} | sampling

    def restore(self, snapshot: dict[str, Any]) -> None:
        """Go back to the state that `snapshot` returned."""
        self._temperature = snapshot.get("temperature", self._settings.temperature)
        self._extra_draws = snapshot.get("extra_draws", 0)
        self._replay.restore(snapshot.get("successes", []))
        if self._environment:
            self._environment.restore(snapshot["memory"])

    def _checked(self, group: Sequence[Rollout]) -> Advantages:
        """Return the advantages of one question's rollouts, as plain finite numbers."""
        given = self._advantage(group)
        found = [np.asarray(own, dtype=np.float64) for own in given] if np.iterable(given) else []
        shapes = [((), (sum(len(turn.ids) for turn in rollout.episode.turns),)) for rollout in group]
        require(
            len(found) == len(group)
            and all(a.shape in s and np.isfinite(a).all() for a, s in zip(found, shapes, strict=True)),
            "rl.advantage must give each rollout one finite number, or one for each of its sampled tokens",
        )
        return [own.tolist() for own in found]

    def _limit_execution(self, examples: Sequence[Example]) -> list[Example]:
        """Mark the questions past `execute_share` as having no evidence, so that their plans are not run."""
        if self._planner.runs_its_plans:
            return list(examples)
        allowed, limited = math.ceil(self._settings.execute_share * len(examples)), []
        for example in examples:
            allowed -= self._reward.executes(example)
            unexecuted = replace(example, has_evidence=False)
            limited.append(unexecuted if allowed < 0 and self._reward.judges(unexecuted) else example)
        return limited

    def _execute(
        self, examples: Sequence[Example], episodes: list[Episode], credit: Credit | None = None, compose: bool = True
    ) -> list[Episode]:
        chosen = [position for position, example in enumerate(examples) if self._reward.executes(example)]
        if not chosen or self._planner.runs_its_plans:
            return episodes
        if self._environment is None:
            raise ValueError("this reward has an execution term, so the problem needs an environment")
        chosen = [position for position in chosen if episodes[position].plan]
        plans = [episodes[i] for i in chosen]
        given = credit.gold_answers([examples[i] for i in chosen], plans) if credit else ()
        ended = execute(self._environment, plans, list(map(Overrides, given)), compose=compose)
        executed = dict(zip(chosen, ended, strict=True))
        return [executed.get(position, episode) for position, episode in enumerate(episodes)]


def _by_turn(episode: Episode, advantage: float | Sequence[float]) -> Advantages:
    if not isinstance(advantage, Sequence):
        return [advantage] * len(episode.turns)
    return [advantage[a:b] for a, b in pairwise(accumulate((len(turn.ids) for turn in episode.turns), initial=0))]


def next_temperature(temperature: float, entropy: float, settings: GrpoSettings) -> float:
    """Return the next step's temperature: up to a tenth higher after too little entropy, or lower after more."""
    change = min(max((settings.min_entropy / max(entropy, 1e-9)) ** 0.15, 1 / 1.1), 1.1)
    return min(max(temperature * change, settings.temperature), 2 * settings.temperature)


def _summary(episodes: Sequence[Episode], scores: Sequence[Score]) -> dict[str, float]:
    terms = {name: [value for s in scores if (value := s.terms[name]) is not None] for name in scores[0].terms}
    return {
        "reward": fmean(score.total for score in scores),
        **{f"reward/{name}": fmean(values) for name, values in terms.items() if values},
        "format_rate": fmean(episode.plan is not None for episode in episodes),
        "plan_steps": fmean(len(episode.plan or ()) for episode in episodes),
    }
