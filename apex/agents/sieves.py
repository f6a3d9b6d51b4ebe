"""Putting a sieve between the retriever and the reader, and the one that keeps relevant passages."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, PositiveInt

from apex.agents.decider import Decider
from apex.core import Action, Ask, Cost, Environment, Finish, Hit, Retriever, ScoringEngine, State

Probability = Annotated[float, Field(ge=0, le=1)]


class Sifted:
    """An environment in which every search goes through the sieve of this name."""

    def __init__(self, environment: Environment, sieve: str) -> None:
        self._environment, self._sieve = environment, sieve

    def step(self, states: Sequence[State], actions: Sequence[Action]) -> list[State]:
        sifted = [action if isinstance(action, Finish) else tuple(map(self._sift, action)) for action in actions]
        return self._environment.step(states, sifted)

    def snapshot(self) -> Any:
        return self._environment.snapshot()

    def restore(self, snapshot: Any) -> None:
        self._environment.restore(snapshot)

    def _sift(self, ask: Ask) -> Ask:
        return ask if ask.manner.direct else replace(ask, manner=replace(ask.manner, sieve=self._sieve))


class RelevanceSieve:
    """Keeps those of the first `depth` hits that the decision model finds relevant. If none is, it reads to `retry`."""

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
