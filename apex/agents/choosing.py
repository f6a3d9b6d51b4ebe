"""Asks a model to choose among fixed replies, by their first tokens and in one forward pass."""

from collections.abc import Sequence

from apex.core import Cost, ScoringEngine
from apex.core.errors import require

YES, NO = "yes", "no"


def choose(
    engine: ScoringEngine, prompts: Sequence[str], options: Sequence[Sequence[str]]
) -> list[tuple[list[float], Cost]]:
    """Return, for each prompt, the log-prob of each of its options, and the cost of the call."""
    asked = [prompt for prompt, own in zip(prompts, options, strict=True) for _ in own]
    replies = iter(engine.score(asked, [option for own in options for option in own], 1) if asked else ())
    chosen = []
    for own in options:
        scored = [next(replies) for _ in own]
        distinct = len({reply.turn.ids for reply in scored}) == len(own)
        require(distinct, f"two of {', '.join(own)} begin with the same token; use a model that tells them apart")
        chosen.append(([reply.turn.logprobs[0] for reply in scored], scored[0].cost if scored else Cost()))
    return chosen


def log_odds(engine: ScoringEngine, prompts: Sequence[str]) -> list[tuple[float, Cost]]:
    """Return, for each prompt, the log-odds of yes against no, and the cost of the call."""
    return [(yes - no, cost) for (yes, no), cost in choose(engine, prompts, [(YES, NO)] * len(prompts))]
