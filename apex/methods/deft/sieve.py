"""DeFT-RAG's sieve, which lets only relevant passages reach the reader."""

from collections.abc import Sequence
from pathlib import Path

from pydantic import PositiveInt

from apex.core import Cost, Hit, Retriever, ScoringEngine
from apex.methods.deft.decider import Decider, Probability


class RelevanceSieve:
    """A sieve that keeps the relevant ones of the first `depth` hits or, if there is none, of the first `retry`."""

    def __init__(
        self,
        engine: ScoringEngine,
        folder: Path,
        threshold: Probability = 0.5,
        depth: PositiveInt = 10,
        retry: PositiveInt = 20,
    ) -> None:
        self._decider, self._threshold, self._depths = Decider.load(engine, folder), threshold, (depth, retry)

    def search(self, queries: Sequence[str], k: int, retriever: Retriever) -> list[tuple[list[Hit], Cost]]:
        judged: list[dict[str, Hit]] = [{} for _ in queries]
        costs, open_ = [Cost()] * len(queries), list(range(len(queries)))
        for again, depth in enumerate(sorted(set(self._depths))):
            found = zip(open_, retriever.search([queries[i] for i in open_], depth) if open_ else (), strict=True)
            fresh = [(i, hit.passage) for i, hits in found for hit in hits if hit.passage.id not in judged[i]]
            verdicts = self._decider.relevant([(queries[i], passage) for i, passage in fresh])
            for (i, passage), (probability, cost) in zip(fresh, verdicts, strict=True):
                judged[i][passage.id], costs[i] = Hit(passage, probability), costs[i] + cost
            for i in open_:
                costs[i] += Cost(searches=again)
            open_ = [i for i in open_ if all(hit.score < self._threshold for hit in judged[i].values())]
        ranked = [sorted(hits.values(), key=lambda hit: -hit.score)[:k] for hits in judged]
        return [([h for h in hits if h.score >= self._threshold], c) for hits, c in zip(ranked, costs, strict=True)]
