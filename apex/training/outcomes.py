"""Records every way in which a step's search can go, so that a search controller can train on the record.

The executor is greedy, so each way is run only once, in batches.
"""

from collections.abc import Sequence
from statistics import fmean

from apex.agents import SearchExecutor
from apex.agents.search import Search
from apex.core import Retriever, strict_f1
from apex.core.control import Controller, Move, Outcome
from apex.training.trajectories import GoldTask


def explore(executor: SearchExecutor, golds: Sequence[GoldTask], retriever: Retriever) -> list[Outcome]:
    """Return, for each step, the tree of its outcomes under every move. It has 2^max_rounds - 1 nodes."""
    roots: list[dict[Move, Outcome]] = [{} for _ in golds]
    level = [(gold, Search(gold.task), Move.AGAIN, root) for gold, root in zip(golds, roots, strict=True)]
    while level:
        read = executor.advance([search for _, search, _, _ in level], [move for _, _, move, _ in level], retriever)
        pairs, level = list(zip(level, read, strict=True)), []
        for (gold, _, move, place), (search, signals) in pairs:
            place[move] = Outcome(signals, strict_f1(search.answer, [gold.answer]), {})
            if not search.is_last(executor.settings):
                level += [(gold, search, further, place[move].after) for further in (Move.AGAIN, Move.WIDER)]
    return [root[Move.AGAIN] for root in roots]


def follow(controller: Controller, trees: Sequence[Outcome], search_cost: float) -> dict[str, float]:
    """Return the controller's mean results on the trees. The reward is F1 less the cost of searches after the first."""
    ends, searches = list(trees), [1] * len(trees)
    active = [i for i, end in enumerate(ends) if end.after]
    while active:
        moves = zip(active, controller.decide([ends[i].signals for i in active]), strict=True)
        moved = {i: ends[i].after[move] for i, move in moves if move != Move.ACCEPT}
        for i, end in moved.items():
            ends[i], searches[i] = end, searches[i] + 1
        active = [i for i, end in moved.items() if end.after]
    f1 = fmean(end.f1 for end in ends)
    return {"reward": f1 - search_cost * (fmean(searches) - 1), "f1": f1, "searches": fmean(searches)}
