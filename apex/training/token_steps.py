"""Finds the step of a plan that each sampled token writes, for step-level credit."""

from collections.abc import Callable, Sequence

from apex.core import Episode


def token_steps(episode: Episode, decode: Callable[[Sequence[int]], str] | None) -> list[int | None]:
    """Return, for each sampled token, the position of the step that it writes, or None.

    A whole plan is one turn, whose separators end its steps. A stepwise planner has two turns for each step: it asks,
    and then says whether to stop. The executor's tokens, and those of an invalid plan, write no step.
    """
    stepwise = sum(turn.role == "planner" for turn in episode.turns) > 1
    last = len(episode.plan or ()) - 1
    steps: list[int | None] = []
    separator = "\n" if "\n" in episode.text.strip() else "|"
    for number, turn in enumerate(episode.turns):
        if turn.role != "planner" or last < 0:
            steps += [None] * len(turn.ids)
        elif stepwise:
            steps += [number // 2 if number // 2 <= last else None] * len(turn.ids)
        elif decode:
            steps += [min(decode(turn.ids[:at]).lstrip().count(separator), last) for at in range(len(turn.ids))]
        else:
            raise ValueError("token_steps needs the Collector's `decode`; give it one")
    return steps
