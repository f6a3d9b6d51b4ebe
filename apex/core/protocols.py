"""The protocols that data sets, retrievers, models, environments and rewards implement. All work on batches."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from apex.core.corpus import Corpus
from apex.core.data import Example, Hit, Need, Splits
from apex.core.episode import Action, Completion, Cost, Episode, Reply, State, Task
from apex.core.reward_context import RewardContext


class Dataset(Protocol):
    """A source of questions and their corpus."""

    def load(self) -> Splits:
        """Read or generate the data."""


class Retriever(Protocol):
    """A search engine over passages.

    It may also have `check()`, which raises before a run begins if something that it needs is missing, and
    `own_passages = True`, if it searches passages of its own and not the run's corpus.
    """

    def build(self, corpus: Corpus, folder: Path) -> None:
        """Write an index of `corpus` into `folder`, which is empty or holds what the same, interrupted, build left."""

    def open(self, corpus: Corpus, folder: Path) -> None:
        """Get ready to search. An index of another corpus is refused."""

    def search(self, queries: Sequence[str], k: int) -> list[list[Hit]]:
        """Return at most `k` hits per query, best first. A failure must raise, and not return an empty list."""


def run_check(part: object) -> None:
    """Call the `check()` of a retriever or an engine, if it has one."""
    if hasattr(part, "check"):
        part.check()


def let_sleep(part: object) -> None:
    """Call the `sleep()` of an engine, an executor or a pool, if it has one."""
    if hasattr(part, "sleep"):
        part.sleep()


class Encoder(Protocol):
    """A model that embeds texts."""

    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """Return one unit vector per text."""


class Contradictions(Protocol):
    """A natural language inference model."""

    def contradictions(self, pairs: Sequence[tuple[str, str]]) -> list[float]:
        """Return, for each pair, the probability that the second text contradicts the first."""


@dataclass(frozen=True)
class Sampling:
    """The decoding settings for one call of `Engine.generate`."""

    max_new_tokens: int
    temperature: float = 0.0
    """0 is greedy. There is no top-k or top-p: the trainer's log-probs would not be the sampler's."""
    samples: int = 1
    seed: int = 0
    first: int = 0
    """How many prompts come before these in a batch that engines share. A prompt's draws depend on its position."""
    stop: tuple[str, ...] = ()
    """A reply is finished at the first of these that stands outside its thought."""


class Vocabulary(Protocol):
    """The part of a model's tokenizer that agents need."""

    def clip(self, texts: Sequence[str], tokens: int) -> list[str]:
        """Cut each text to its first `tokens` tokens."""

    def can_write(self, text: str) -> bool:
        """Whether `text` survives the model's tokenizer."""


class Engine(Vocabulary, Protocol):
    """A text generator, whose prompts are plain text or `Prompt`s.

    It may also have `check()`, as a retriever may; `close()`, which frees what it holds; and `sleep()`, which frees its
    GPU until its next call.
    """

    def generate(self, prompts: Sequence[str], sampling: Sampling, role: str) -> list[list[Completion]]:
        """Return `sampling.samples` completions per prompt."""


class UpdatableEngine(Engine, Protocol):
    """An engine whose weights can be replaced during training.

    If it also has `load_weights(weights)`, a whole model's weights come that way, as tensors by name, and not as files.
    """

    def update(self, folder: Path) -> None:
        """From now on, sample with the peft adapter or the whole model that is in `folder`."""


class ScoringEngine(Engine, Protocol):
    """An engine that can also give the log-probs of a given reply."""

    def score(self, prompts: Sequence[str], replies: Sequence[str], tokens: int | None = None) -> list[Completion]:
        """Return each reply with the log-probs that the model gives it, or its first `tokens` tokens."""


class Sieve(Protocol):
    """A trained model that selects passages, between any retriever and the reader."""

    def search(self, queries: Sequence[str], k: int, retriever: Retriever) -> list[tuple[list[Hit], Cost]]:
        """Return, for each query, at most `k` hits, best first, and the cost of choosing them."""


class QuestionJudge(Protocol):
    """A model that tells whether two questions ask the same."""

    def same(self, pairs: Sequence[tuple[str, str]]) -> list[tuple[float, Cost]]:
        """Return, for each pair of questions, the probability that they ask the same, and the cost."""


class StepJudge(Protocol):
    """A process reward model."""

    def good_steps(self, episodes: Sequence[Episode]) -> list[tuple[list[bool], Cost]]:
        """Return, for each episode, whether each step and then the final answer is good, and the cost."""


class Executor(Protocol):
    """The agent that answers a plan's steps and writes the final answer."""

    def recall(self, tasks: Sequence[Task]) -> list[Reply]:
        """Answer from each task's text and known facts alone, or reply with no answer."""

    def search(self, tasks: Sequence[Task], retriever: Retriever) -> list[Reply]:
        """Search until each task is answered."""

    def compose(self, tasks: Sequence[Task], retriever: Retriever) -> list[Reply]:
        """Answer each main question from its steps' answers and passages, and from a search of its own."""


class Environment(Protocol):
    """A turn-based search environment over frozen states."""

    def step(self, states: Sequence[State], actions: Sequence[Action]) -> list[State]:
        """Apply each action to its state, and return the new states."""

    def snapshot(self) -> Any:
        """Return its cached results as JSON data. Exact resume needs them, since batch make-up changes floats."""

    def restore(self, snapshot: Any) -> None:
        """Load the cached results that `snapshot` returned."""


class Credit(Protocol):
    """A rule for giving later steps gold answers, so that a plan is not blamed for the executor's mistakes."""

    def gold_answers(self, examples: Sequence[Example], episodes: Sequence[Episode]) -> list[dict[int, str]]:
        """Return, for each plan and by step number, the answers that later steps get in place of the executor's."""


class RewardTerm(Protocol):
    """One term of a reward.

    It may also have `score_steps`, which returns a list per episode, with a number for each step. Step-level
    credit and the report use those. If it needs the executor or the retriever, both methods get a `RewardContext` too.
    """

    @property
    def needs(self) -> frozenset[Need]:
        """Return what `score` needs: the question's labels, how far episodes are run first, and parts of the run."""

    def score(self, examples: Sequence[Example], episodes: Sequence[Episode]) -> Sequence[float]:
        """Return one finite number per episode. Every example has what `needs` names."""


@dataclass(frozen=True)
class Score:
    """An episode's total reward and its terms."""

    total: float
    terms: Mapping[str, float | None]
    """Each term's unweighted value, or None where the question lacks what the term needs."""


class Reward(Protocol):
    """A weighted mixture of terms."""

    def check(self, examples: Sequence[Example]) -> dict[str, int]:
        """Return how many of the questions each term must leave out, or raise if no term is usable."""

    def needs(self, example: Example | None = None) -> frozenset[Need]:
        """Return all that its terms need or, given a question, all that those need which can score it."""

    def judges(self, example: Example, plan_only: bool = False) -> bool:
        """Whether any term can tell this question's valid plans apart. With `plan_only`, it must need no run."""

    def plan_rewards(self, examples: Sequence[Example], episodes: Sequence[Episode]) -> list[float]:
        """Return what each plan earns at step 0 for its content, without a run and without the format term."""

    def weights(self, step: int, total_steps: int) -> dict[str, float]:
        """Return each term's weight at this step of training."""

    def score(
        self,
        examples: Sequence[Example],
        episodes: Sequence[Episode],
        step: int,
        total_steps: int,
        context: RewardContext | None = None,
    ) -> list[Score]:
        """Return each episode's reward at this step of training."""

    def score_steps(
        self, examples: Sequence[Example], episodes: Sequence[Episode], context: RewardContext | None = None
    ) -> list[list[dict[str, float]]]:
        """Return, for each step of each plan, its value under each term that judges single steps."""
