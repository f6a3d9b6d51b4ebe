"""Listwise rerankers, as sieves: DecisionRank's, which reads one token's logits, and the generative one."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from string import ascii_uppercase

from apex.agents.choosing import choose
from apex.agents.prompts import check_template, render_passages
from apex.core import Cost, Engine, Hit, Passage, Retriever, Sampling, ScoringEngine, Vocabulary
from apex.core.errors import InputError, require

Order = list[int]
"""Positions in a list, best first."""
Lists = Sequence[tuple[str, Sequence[Passage]]]
"""Queries, each with the passages to rank."""


@dataclass(frozen=True)
class ListFormat:
    """The way in which a list of passages and its ranking are written. Each passage has a letter for its id."""

    prompt: str
    """A template with `{query}` and `{passages}`."""
    line: str
    """A template for one passage, with `{id}` and `{passage}`."""
    depth: int
    max_passage_tokens: int

    def __post_init__(self) -> None:
        check_template("prompt", self.prompt, {"query", "passages"})
        check_template("line", self.line, {"id", "passage"})
        require(2 <= self.depth <= len(ascii_uppercase), f"depth must be from 2 to {len(ascii_uppercase)}")
        require(self.max_passage_tokens > 0, "max_passage_tokens must be above 0")

    @property
    def ids(self) -> str:
        """The letters that stand for the passages, in order."""
        return ascii_uppercase[: self.depth]

    def prompts(self, lists: Lists, vocabulary: Vocabulary) -> list[tuple[str, int]]:
        """Return each list's prompt, with how many of its passages were cut to fit."""
        queries = [query for query, _ in lists]
        shown = render_passages([passages for _, passages in lists], vocabulary, self.max_passage_tokens, queries)
        lines = [[self.line.format(id=self.ids[i], passage=text) for i, text in enumerate(row)] for row, _ in shown]
        return [
            (self.prompt.format(query=query, passages="\n".join(own)), cuts)
            for (query, _), own, (_, cuts) in zip(lists, lines, shown, strict=True)
        ]

    def separator(self, vocabulary: Vocabulary) -> str:
        """Return what goes between the ids of a ranking, so that each is one token."""
        for separator in (" ", ""):
            text = separator.join(self.ids)
            if vocabulary.clip([text], self.depth) == [text] != vocabulary.clip([text], self.depth - 1):
                return separator
        raise InputError(f"a listwise reranker needs a token for each of the letters {self.ids}; use another model")

    def render(self, order: Sequence[int], separator: str) -> str:
        """Write an order as ids."""
        return separator.join(self.ids[position] for position in order)

    def parse(self, text: str, count: int) -> Order:
        """Read an order from ids. Repeats and other characters are skipped, and missing ids follow in order."""
        named = (self.ids.index(character) for character in text if character in self.ids[:count])
        return list(dict.fromkeys([*named, *range(count)]))


class _Listwise(ABC):
    def __init__(self, lists: ListFormat) -> None:
        self._format = lists

    def search(self, queries: Sequence[str], k: int, retriever: Retriever) -> list[tuple[list[Hit], Cost]]:
        """Retrieve and rerank. Hits past the list's depth keep their places."""
        found, depth = retriever.search(queries, max(k, self._format.depth)), self._format.depth
        asked = [i for i, hits in enumerate(found) if hits[1:]]
        ranked = self.rank([(queries[i], [hit.passage for hit in found[i][:depth]]) for i in asked])
        results = [(hits, Cost()) for hits in found]
        for i, (order, cost) in zip(asked, ranked, strict=True):
            hits = [*(found[i][position] for position in order), *found[i][depth:]][:k]
            results[i] = [Hit(hit.passage, 1 / rank) for rank, hit in enumerate(hits, 1)], cost
        return results

    @abstractmethod
    def rank(self, lists: Lists) -> list[tuple[Order, Cost]]:
        """Return the order of each query's passages, and what that cost."""


class DecisionRank(_Listwise):
    """A reranker that scores each passage by the logit of its id at the first position of the reply."""

    def __init__(self, engine: ScoringEngine, lists: ListFormat) -> None:
        super().__init__(lists)
        self._engine = engine

    def rank(self, lists: Lists) -> list[tuple[Order, Cost]]:
        ids = [self._format.ids[: len(passages)] for _, passages in lists]
        shown = self._format.prompts(lists, self._engine)
        return [
            (sorted(range(len(scores)), key=scores.__getitem__, reverse=True), cost + Cost(cut_passages=cuts))
            for (scores, cost), (_, cuts) in zip(choose(self._engine, [p for p, _ in shown], ids), shown, strict=True)
        ]


class GenerativeRank(_Listwise):
    """A reranker that writes out the ids, best first."""

    def __init__(self, engine: Engine, lists: ListFormat) -> None:
        super().__init__(lists)
        self._engine = engine

    def rank(self, lists: Lists) -> list[tuple[Order, Cost]]:
        shown = self._format.prompts(lists, self._engine)
        groups = self._engine.generate([p for p, _ in shown], Sampling(self._format.depth), "reranker") if shown else []
        return [
            (self._format.parse(reply.text, len(passages)), reply.cost + Cost(cut_passages=cuts))
            for (_, passages), (reply,), (_, cuts) in zip(lists, groups, shown, strict=True)
        ]
