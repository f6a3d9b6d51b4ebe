"""One ranking of passages for each question, and its recall, as HippoRAG and IRCoT report it."""

from collections.abc import Iterable, Sequence
from itertools import chain, zip_longest
from statistics import fmean

from apex.core import Episode, Example, Passage, Round, found_supports
from apex.core.reward_context import Searcher

DEPTHS = (2, 5)
RECALLS = tuple(f"recall_at_{depth}" for depth in DEPTHS)


def rankings(episodes: Sequence[Episode], retriever: Searcher) -> list[list[Passage]]:
    """Return each episode's first passages: the best that each search brought, then each one's second, and so on.

    If the searches brought too few, the retriever's next hits for the same queries follow in the same way.
    """
    size = max(DEPTHS)
    searches = list(map(_searches, episodes))
    ranked = [_interleaved(search.passages for search in row) for row in searches]
    short = [position for position, passages in enumerate(ranked) if len(passages) < size]
    queries = list(dict.fromkeys(search.query for position in short for search in searches[position]))
    hits = dict(zip(queries, retriever.search(queries, size) if queries else (), strict=True))
    for position in short:
        further = _interleaved([hit.passage for hit in hits[search.query]] for search in searches[position])
        ranked[position] = _distinct([*ranked[position], *further])
    return [passages[:size] for passages in ranked]


def recalls(example: Example, ranking: Sequence[Passage]) -> dict[str, float]:
    """Return the share of the question's supporting passages that are among the first 2, and the first 5."""
    return {name: fmean(found_supports(example, ranking[:depth])) for name, depth in zip(RECALLS, DEPTHS, strict=True)}


def _searches(episode: Episode) -> list[Round]:
    """Return each step's last search, which it was answered from, then the question's own, then the earlier ones."""
    last = [round_ for step in episode.steps for round_ in step.rounds[-1:]]
    whole = [Round(episode.question, episode.own_passages)] if episode.own_passages else []
    return [*last, *whole, *(round_ for step in episode.steps for round_ in step.rounds[:-1])]


def _interleaved(lists: Iterable[Sequence[Passage]]) -> list[Passage]:
    return _distinct(filter(None, chain.from_iterable(zip_longest(*lists))))


def _distinct(passages: Iterable[Passage]) -> list[Passage]:
    return list({passage.id: passage for passage in passages}.values())
