"""Makes the learner's batch from a step's groups."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, pairwise

import numpy as np

from apex.core import Episode, Turn
from apex.rl.advantages import batch_scale
from apex.rl.metrics import rollout_metrics
from apex.rl.records import Advantages, Batch, Group, Replayed
from apex.rl.settings import RlSettings


def make_batch(
    step: int,
    groups: Sequence[Group],
    replayed: Sequence[Replayed],
    temperature: float,
    max_new_tokens: int,
    settings: RlSettings,
) -> tuple[list[Group], Batch]:
    """Return the groups with their final advantages, and the batch. With dynamic sampling, it has no tied group."""
    metrics = rollout_metrics(groups) | {"temperature": temperature}
    if settings.scale_by_batch:
        scale = metrics["advantage_scale"] = batch_scale(groups)
        groups = [replace(g, advantages=[np.divide(each, scale).tolist() for each in g.advantages]) for g in groups]
    untied = [group for group in groups if not group.is_tied]
    turns: list[Turn] = []
    advantages: list[float | Sequence[float]] = []
    for group in untied if settings.max_draws > 1 and untied else groups:
        for rollout, advantage in zip(group.rollouts, group.advantages, strict=True):
            turns += rollout.episode.turns
            advantages += _by_turn(rollout.episode, advantage)
    return list(groups), Batch(step, turns, advantages, max_new_tokens, temperature, replayed, metrics)


def _by_turn(episode: Episode, advantage: float | Sequence[float]) -> Advantages:
    if not isinstance(advantage, Sequence):
        return [advantage] * len(episode.turns)
    bounds = accumulate((len(turn.ids) for turn in episode.turns), initial=0)
    return [advantage[start:end] for start, end in pairwise(bounds)]
