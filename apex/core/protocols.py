"""The doors through which datasets, retrievers, environments and rewards come in. Lists in, lists out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from apex.core.corpus import Corpus
from apex.core.data import Example, Hit, Need, Splits
from apex.core.episode import Action, Completion, Cost, Episode, Reply, State, Task


class Dataset(Protocol):
    def load(self) -> Splits: ...


class Retriever(Protocol):
    """It may also have `check()`, which refuses before a run begins if something that it needs is missing, and
    `own_passages = True`, if it searches passages of its own and not the run's corpus."""

    def build(self, corpus: Corpus, folder: Path) -> None:
        """Write an index of `corpus` into `folder`, which is empty or holds what the same, interrupted, build left."""

    def open(self, corpus: Corpus, folder: Path) -> None:
        """Get ready to search. An index of another corpus is refused."""

    def search(self, queries: Sequence[str], k: int) -> list[list[Hit]]:
        """At most `k` hits per query, best first. A failure raises; it never returns nothing."""


def check_part(part: object) -> None:
    if hasattr(part, "check"):
        part.check()


class Encoder(Protocol):
    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """One unit vector per text."""


class Contradictions(Protocol):
    def contradictions(self, pairs: Sequence[tuple[str, str]]) -> list[float]:
        """For each pair, the probability that the second text contradicts the first."""


@dataclass(frozen=True)
class Sampling:
    max_new_tokens: int
    temperature: float = 0.0
    """0 is greedy. There is no top-k or top-p: the trainer's log-probs would not be the sampler's."""
    samples: int = 1
    seed: int = 0
    first: int = 0
    """How many of the batch's prompts come before these, where engines share it. A prompt draws by its place."""


class Vocabulary(Protocol):
    def clip(self, texts: Sequence[str], tokens: int) -> list[str]:
        """Each text, cut to its first `tokens` tokens."""

    def can_write(self, text: str) -> bool:
        """Whether `text` survives the model's tokenizer."""


class Engine(Vocabulary, Protocol):
    """Generates text. It may also have `check()`, as a retriever may, and `close()`, which frees what it holds."""

    def generate(self, prompts: Sequence[str], sampling: Sampling, role: str) -> list[list[Completion]]:
        """`sampling.samples` completions per prompt."""


class UpdatableEngine(Engine, Protocol):
    def update(self, folder: Path) -> None:
        """From now on, sample with the peft adapter or the whole model that is in `folder`."""


class ScoringEngine(Engine, Protocol):
    def score(self, prompts: Sequence[str], replies: Sequence[str], tokens: int | None = None) -> list[Completion]:
        """Each reply to its prompt, with the log-probs that the model gives it or its first `tokens` tokens."""


class Sieve(Protocol):
    """A trained model between any retriever and the reader."""

    def search(self, queries: Sequence[str], k: int, retriever: Retriever) -> list[tuple[list[Hit], Cost]]:
        """For each query, at most `k` hits, best first, and what choosing them took."""


class QuestionJudge(Protocol):
    def same(self, pairs: Sequence[tuple[str, str]]) -> list[tuple[float, Cost]]:
        """For each pair of questions, the probability that they ask the same."""


class StepJudge(Protocol):
    def good_steps(self, episodes: Sequence[Episode]) -> list[tuple[list[bool], Cost]]:
        """For each episode, whether each of its steps is good, and then whether its final answer is."""


class Executor(Protocol):
    def recall(self, tasks: Sequence[Task]) -> list[Reply]:
        """Answer from each task's text and known facts alone, or reply with no answer."""

    def search(self, tasks: Sequence[Task], retriever: Retriever) -> list[Reply]:
        """Search until each task is answered."""

    def compose(self, tasks: Sequence[Task]) -> list[Reply]:
        """Answer each main question from its answered steps."""


class Environment(Protocol):
    def step(self, states: Sequence[State], actions: Sequence[Action]) -> list[State]: ...

    def snapshot(self) -> Any:
        """What it remembers, as JSON data. Exact resume needs it, since batch make-up changes floats."""

    def restore(self, snapshot: Any) -> None: ...


class Credit(Protocol):
    def gold_answers(self, examples: Sequence[Example], episodes: Sequence[Episode]) -> list[dict[int, str]]:
        """For each plan, by step number, the answers that later steps get in place of the executor's."""


class RewardTerm(Protocol):
    """It may also have `score_steps`, which gives a list per episode, with a number for each step, for the report."""

    @property
    def needs(self) -> frozenset[Need]:
        """`score` is only given questions that meet these. With `Need.EXECUTION`, episodes have been run."""

    def score(self, examples: Sequence[Example], episodes: Sequence[Episode]) -> Sequence[float]: ...


@dataclass(frozen=True)
class Score:
    total: float
    terms: Mapping[str, float | None]
    """Unweighted. None where the question lacks what the term needs."""


class Reward(Protocol):
    """A weighted mixture of terms."""

    def check(self, examples: Sequence[Example]) -> dict[str, int]:
        """How many of the questions each term must leave out. Raises if no term is usable."""

    def judges(self, example: Example) -> bool:
        """Whether any term can tell this question's valid plans apart."""

    def executes(self, example: Example) -> bool:
        """Whether this question's plans must be run before they are scored."""

    def plan_rewards(self, examples: Sequence[Example], episodes: Sequence[Episode]) -> list[float]:
        """What plans earn for their content, without being run."""

    def score_steps(self, examples: Sequence[Example], episodes: Sequence[Episode]) -> list[list[dict[str, float]]]:
        """For each step of each plan, what the terms that judge single steps make of it."""

    def weights(self, step: int, total_steps: int) -> dict[str, float]: ...

    def score(
        self, examples: Sequence[Example], episodes: Sequence[Episode], step: int, total_steps: int
    ) -> list[Score]: ...
