"""Finds the step of a plan that each sampled token writes, for step-level credit."""

from bisect import bisect_right
from collections.abc import Callable, Sequence

from anyascii import anyascii

from apex.core import Episode, Plan
from apex.core.chat import split_thought

Decode = Callable[[Sequence[int]], str]


def token_steps(episode: Episode, decode: Decode) -> list[int | None]:
    """Return, for each sampled token, the position of the step that it writes, or None.

    A whole plan is one turn, whose separators end its steps. A stepwise planner has two turns for each step: it asks,
    and then says whether to stop. A thought, the executor's tokens, and those of an invalid plan write no step.
    """
    stepwise = sum(turn.role == "planner" for turn in episode.turns) > 1
    steps: list[int | None] = []
    for number, turn in enumerate(episode.turns):
        if turn.role != "planner" or not episode.plan:
            steps += [None] * len(turn.ids)
        elif stepwise:
            steps += [number // 2 if number // 2 < len(episode.plan) else None] * len(turn.ids)
        else:
            steps += _in_whole_plan(episode.plan, turn.ids, decode)
    return steps


def _in_whole_plan(plan: Plan, ids: Sequence[int], decode: Decode) -> list[int | None]:
    """Find each step's text in the reply. If a parser has reworded one, no token is taken to write a step."""
    text = anyascii(decode(ids))  # A step has the question's spelling, where the tokens may have plainer letters.
    end = len(split_thought(text)[0])
    starts: list[int] = []
    for step in map(anyascii, plan):
        if (found := text.find(step, end)) < 0:
            return [None] * len(ids)
        starts.append(end + text[end:found].find("|") + 1 if starts else end)
        end = found + len(step)

    def written(at: int) -> int:
        return len(anyascii(decode(ids[: at + 1])))

    firsts = [bisect_right(range(len(ids)), start, key=written) for start in starts]
    return [bisect_right(firsts, at) - 1 if at >= firsts[0] else None if starts[0] else 0 for at in range(len(ids))]
