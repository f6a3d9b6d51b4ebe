"""What a reward term may ask of the run, besides the examples and episodes that it scores."""

from collections.abc import Collection, Sequence
from typing import Protocol

from apex.core.data import Hit, Need, Passage
from apex.core.episode import Episode
from apex.core.errors import require


class ExecutorModel(Protocol):
    """The executor's frozen model. Its prompts are put inside the executor's chat, as in training."""

    def reading_prompts(self, questions: Sequence[str], passages: Sequence[Sequence[Passage]]) -> list[str]:
        """Return the executor's own prompt for answering each question from its passages, or from none."""

    def generate(self, prompts: Sequence[str]) -> list[str]:
        """Return the greedy reply to each prompt."""

    def log_likelihoods(self, prompts: Sequence[str], replies: Sequence[str]) -> list[float]:
        """Return the log-probability of each whole reply, given its prompt."""


class Searcher(Protocol):
    """An open retriever."""

    def search(self, queries: Sequence[str], k: int) -> list[list[Hit]]:
        """Return at most `k` hits per query, best first."""


class RewardContext:
    """The run's executor and retriever. A term gets those that its `needs` name, since a stage's key rests on that."""

    def __init__(self, executor: ExecutorModel | None = None, retriever: Searcher | None = None) -> None:
        self._executor = executor
        self._retriever = retriever

    @property
    def executor(self) -> ExecutorModel:
        """The executor's model."""
        require(self._executor is not None, "a reward term uses context.executor; add Need.EXECUTOR to its needs")
        assert self._executor is not None
        return self._executor

    @property
    def retriever(self) -> Searcher:
        """The retriever, over the run's corpus."""
        require(self._retriever is not None, "a reward term uses the retriever; add Need.RETRIEVER to its needs")
        assert self._retriever is not None
        return self._retriever

    def hits(self, episodes: Sequence[Episode], k: int) -> list[list[list[Hit]]]:
        """Return, for each episode and each search of its steps, the retriever's first `k` hits for that query."""
        queries = [[round_.query for step in episode.steps for round_ in step.rounds] for episode in episodes]
        distinct = list(dict.fromkeys(query for row in queries for query in row))
        found = dict(zip(distinct, self.retriever.search(distinct, k) if distinct else (), strict=True))
        return [[found[query] for query in row] for row in queries]

    def limited_to(self, needs: Collection[Need]) -> "RewardContext":
        """Return the context of a term with these needs."""
        return RewardContext(
            self._executor if Need.EXECUTOR in needs else None, self._retriever if Need.RETRIEVER in needs else None
        )
