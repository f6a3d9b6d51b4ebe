"""Questions, passages and their gold labels."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cache, cached_property
from pathlib import Path
from typing import Protocol

from apex.core.hashing import digest
from apex.core.plan import Plan

MAX_QUESTION = 20_000
"""The most characters in a question, a step or a step's answer. A model's memory grows with a prompt's square."""
MAX_ANSWER = 100_000
"""The most characters in a gold answer, or in one of its aliases."""


@dataclass(frozen=True)
class Passage:
    """A titled piece of text, which is the unit of retrieval."""

    id: str
    title: str
    text: str

    @classmethod
    def of(cls, title: str, text: str) -> "Passage":
        """Make a passage whose id is a hash of its title and text, since titles alone repeat in real data."""
        return cls(digest([title, text]), title, text)


@dataclass(frozen=True)
class Hit:
    """A retrieved passage with its score."""

    passage: Passage
    score: float


class Need(StrEnum):
    """What a reward term requires: a label of the question, a depth to which plans are run, or a part of the run."""

    GOLD_PLAN = "gold plan"
    SUB_ANSWERS = "sub-answers"
    ANSWER = "gold answer"
    SUPPORTS = "supporting passages"
    SEARCHES = "evidence to search for"
    """The plan's searches. A step whose answer no other step uses makes one search, and is not read."""
    READING = "evidence to read"
    """The answer of every step too."""
    EXECUTION = "evidence in the corpus"
    """The final answer too."""
    EXECUTOR = "the executor"
    RETRIEVER = "the retriever"


EXECUTION_NEEDS = (Need.EXECUTION, Need.READING, Need.SEARCHES)
"""The depths to which a plan can be run, the deepest first."""
CONTEXT_NEEDS = frozenset({Need.EXECUTOR, Need.RETRIEVER})
"""With one of these, a term is also handed a `RewardContext`."""
RUN_NEEDS = CONTEXT_NEEDS | {*EXECUTION_NEEDS}
"""A term with none of these judges a plan by its text alone."""


@dataclass(frozen=True)
class GoldStep:
    """The labels of one step of a gold plan."""

    answer: str
    id: str = ""
    """An id that is equal wherever the same single-hop question is used. It is empty if the data gives none."""
    evidence: tuple[Passage, ...] = ()
    """Passages, any one of which answers the step. A step that only compares earlier answers has none."""


@dataclass(frozen=True)
class Example:
    """A question with its labels. Trainers and metrics see it; agents never do."""

    id: str
    question: str
    answers: tuple[str, ...]
    """The gold answer and its aliases."""
    plan: Plan | None = None
    steps: tuple[GoldStep, ...] = ()
    """The labels of each step of `plan`, or nothing if there are none."""
    supports: tuple[Passage, ...] = ()
    passages: tuple[Passage, ...] = ()
    """Everything the question brings to a pooled corpus, distractors included."""
    scoring: str = "musique"
    """The rule that scores it, which is one of `scoring.RULES`."""
    kind: str = ""
    """The data set's name for the question's shape."""
    has_evidence: bool = True
    """False once its evidence is known to be missing from the corpus."""
    support_ids: tuple[frozenset[str], ...] = ()
    """For each of `supports`, the corpus passages that stand for it. Empty until it is matched to a corpus."""
    model_labelled: bool = False
    """Whether a model wrote its plan and sub-answers."""
    weight: float = 1.0
    """How often training draws it, relative to other questions."""
    place: str = field(default="", compare=False, repr=False)
    """Where its file holds it, as FILE:LINE. It is empty for a question that comes from no file."""

    def meets(self, needs: frozenset[Need]) -> bool:
        """Whether the question has all the labels in `needs`."""
        return needs <= self._held

    @cached_property
    def _held(self) -> frozenset[Need]:
        has_sub_answers = bool(self.steps) and all(step.answer for step in self.steps)
        return _needs_met(
            self.plan is not None, has_sub_answers, bool(self.answers), bool(self.supports), self.has_evidence
        )


@cache
def _needs_met(plan: bool, sub_answers: bool, answer: bool, supports: bool, evidence: bool) -> frozenset[Need]:
    labels = {Need.GOLD_PLAN: plan, Need.SUB_ANSWERS: sub_answers, Need.ANSWER: answer, Need.SUPPORTS: supports}
    return frozenset(need for need in Need if labels.get(need, evidence or need in CONTEXT_NEEDS))


@dataclass(frozen=True)
class Source:
    """One input of a run, as the manifest records it."""

    name: str
    role: str
    sha256: str
    rows: int


class Passages(Protocol):
    """A sized collection of passages: a tuple, a stored `Corpus`, or a file that is read anew on each pass."""

    def __len__(self) -> int: ...

    def __iter__(self) -> Iterator[Passage]: ...


@dataclass(frozen=True)
class DataFile:
    """The contents of one data file, which holds either questions or a corpus."""

    path: str
    layout: str
    sha256: str
    examples: tuple[Example, ...] = ()
    passages: Passages = ()
    """The corpus, or the distinct passages that the questions bring."""
    warnings: tuple[str, ...] = ()
    index: Path | None = None
    """The folder of the corpus's index, if it comes with one."""


@dataclass(frozen=True)
class Splits:
    """The questions and the corpus that a data set gives a run."""

    train: tuple[Example, ...]
    val: tuple[Example, ...]
    """The validation questions. If there are none, they are cut from `train`."""
    evals: Mapping[str, tuple[Example, ...]]
    corpus: Passages
    pooled: bool = True
    """Whether the corpus was gathered from the questions' own passages."""
    sources: tuple[Source, ...] = ()
    warnings: tuple[str, ...] = ()
    index: Path | None = None
    """An index of the corpus that is already built."""
