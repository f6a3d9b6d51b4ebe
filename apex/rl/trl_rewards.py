"""An environment's reward as the functions that TRL's `GRPOTrainer` takes: one for each term."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any

from apex.core import Score

RewardFunction = Callable[..., list[float | None]]
Completion = str | Sequence[Mapping[str, Any]]
"""A reply as TRL gives it: text, or a list of messages."""


def reward_functions(
    score: Callable[..., list[Score]],
    weights: Callable[..., dict[str, float]],
    is_cut_off: Callable[[str, Sequence[int]], bool],
) -> list[RewardFunction]:
    """Return a function for each term, under its name. It gives the term's value times its weight at that step."""
    score_once = lru_cache(maxsize=1)(score)  # TRL calls each function in turn on the same batch.

    def of_term(name: str) -> RewardFunction:
        def reward(
            prompts: object = None,
            completions: Sequence[Completion] = (),
            completion_ids: Sequence[Sequence[int]] | None = None,
            *,
            id: Sequence[str],
            trainer_state: Any = None,
            **_: Any,
        ) -> list[float | None]:
            replies = tuple(each if isinstance(each, str) else each[-1]["content"] or "" for each in completions)
            cut_off = tuple(map(is_cut_off, replies, completion_ids or ()))
            # TRL counts the steps that are done, and our schedules count the one under way.
            step, total = (trainer_state.global_step + 1, trainer_state.max_steps) if trainer_state else (0, None)
            weight = weights(step, total)[name]
            values = (each.terms[name] for each in score_once(tuple(id), replies, step, total, cut_off))
            return [None if value is None else weight * value for value in values]

        reward.__name__ = reward.__qualname__ = name
        return reward

    return list(map(of_term, weights()))
