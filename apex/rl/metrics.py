"""What RL logs of its rollouts and of its time. `docs/metrics.md` explains each name."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from statistics import fmean

from apex.core import token_f1
from apex.rl.records import Group, Rollout


class PhaseTimer:
    """The seconds that each phase of a step has taken, under the name `time/PHASE`."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}

    @contextmanager
    def __call__(self, phase: str) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self.seconds[f"time/{phase}"] = self.seconds.get(f"time/{phase}", 0.0) + time.perf_counter() - started


def rollout_metrics(groups: Sequence[Group]) -> dict[str, float]:
    """Return the metrics of a step's rollouts."""
    rollouts = [rollout for group in groups for rollout in group.rollouts]
    logprobs = [logprob for rollout in rollouts for turn in rollout.episode.turns for logprob in turn.logprobs]
    weights = rollouts[0].weights
    return {
        **_reward_metrics(rollouts),
        **{f"weight/{name}": weight for name, weight in weights.items()},
        **{f"left_out/{name}": sum(g.rollouts[0].score.terms[name] is None for g in groups) for name in weights},
        "entropy": -fmean(logprobs),
        "tokens": len(logprobs),
        "groups": len(groups),
        "tied_groups": fmean(group.is_tied for group in groups),
    }


def validation_metrics(rollouts: Sequence[Rollout], answered: Sequence[Rollout]) -> dict[str, float]:
    """Return the metrics of the rollouts on `val`: their mean reward, `val_score`, and the `answered` ones' F1."""
    found = {f"val_{'score' if name == 'reward' else name}": value for name, value in _reward_metrics(rollouts).items()}
    scores = [token_f1(r.episode.answer, r.example.answers, r.example.scoring) for r in answered if r.example.answers]
    return found | ({"val_f1": fmean(scores)} if scores else {})


def _reward_metrics(rollouts: Sequence[Rollout]) -> dict[str, float]:
    scores = [rollout.score for rollout in rollouts]
    terms = {name: [value for s in scores if (value := s.terms[name]) is not None] for name in scores[0].terms}
    return {
        "reward": fmean(score.total for score in scores),
        **{f"reward/{name}": fmean(values) for name, values in terms.items() if values},
        "format_rate": fmean(rollout.episode.plan is not None for rollout in rollouts),
        "plan_steps": fmean(len(rollout.episode.plan or ()) for rollout in rollouts),
    }
