"""What happens when a question is answered: actions, states, turns and episodes."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

from apex.core.data import Passage
from apex.core.plan import Plan, fill


@dataclass(frozen=True)
class Turn:
    """One model call as token ids. Training uses these ids, never the decoded text."""

    role: str
    prompt_ids: tuple[int, ...]
    ids: tuple[int, ...]
    logprobs: tuple[float, ...] = ()
    """Of `ids`, at the sampling temperature. Empty for a demonstration."""


@dataclass(frozen=True)
class Completion:
    text: str
    turn: Turn
    finished: bool
    """False if the length cap cut it off."""
    tokens: int = 0
    """Of prompt and reply, from an engine that counts them and gives no ids."""

    @property
    def cost(self) -> "Cost":
        return Cost(calls=1, tokens=self.tokens or len(self.turn.prompt_ids) + len(self.turn.ids))


@dataclass(frozen=True)
class Cost:
    """Work done for an answer, counted as if nothing were remembered."""

    calls: int = 0
    tokens: int = 0
    searches: int = 0
    cut_passages: int = 0
    sieve_calls: int = 0
    """Those of `calls` that chose passages."""

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(
            self.calls + other.calls,
            self.tokens + other.tokens,
            self.searches + other.searches,
            self.cut_passages + other.cut_passages,
            self.sieve_calls + other.sieve_calls,
        )


@dataclass(frozen=True)
class Fact:
    """An answered step."""

    question: str
    answer: str


@dataclass(frozen=True)
class StepOptions:
    """How a method wants a step to be run, where that is not the executor's usual way."""

    rounds: int | None = None
    """At most this many searches, if that is fewer than the executor would make."""
    may_decline: bool = False
    """Whether the last round may decline too, and so fail the step."""
    sieve: str = ""
    """The name of the sieve that stands between the retriever and the reader."""
    reads: bool = True
    """If not, the step brings its first passages, and no answer."""
    direct: bool = False
    """Whether it goes past the sieve and the cache, which are for sub-questions."""
    insists: bool = False
    """With `may_decline`: the last round must answer if it has a passage, so only a step with none fails."""

    @property
    def key(self) -> dict[str, Any]:
        """For hashes that are stored. A field at its default is left out, so that a new one changes none."""
        return {f.name: value for f in fields(self) if (value := getattr(self, f.name)) != f.default}

    @property
    def must_answer(self) -> bool:
        """Whether the last round's prompt leaves no way out."""
        return self.insists or not self.may_decline


@dataclass(frozen=True)
class Task:
    """A step as the executor gets it."""

    text: str
    """The step, with its references filled in."""
    question: str
    """The main question."""
    known: tuple[Fact, ...] = ()
    passages: int | None = None
    """If given, one search for this many passages replaces the executor's loop. 0 answers from memory."""
    evidence: tuple[Passage, ...] = ()
    """If given, every search finds these, and the retriever is not asked. Blame swaps gold passages in this way."""
    options: StepOptions = StepOptions()


@dataclass(frozen=True)
class Round:
    """One search, and the passages it brought that the step had not yet seen."""

    query: str
    passages: tuple[Passage, ...]


def rounds_from(stored: Iterable[Any]) -> tuple[Round, ...]:
    """From the JSON of `astuple`. Records are stored by position, so a new field goes last, with a default."""
    return tuple(Round(query, tuple(Passage(*p) for p in passages), *rest) for query, passages, *rest in stored)


@dataclass(frozen=True)
class Reply:
    """The executor's answer to a task."""

    answer: str | None
    """None where what is known, or what was found, does not suffice."""
    rounds: tuple[Round, ...] = ()
    cost: Cost = Cost()
    used_context: bool = False
    """Whether a search depended on more of the task than its text. If not, other questions may reuse it."""
    turns: tuple[Turn, ...] = ()
    """Only an executor that is being trained keeps them."""


@dataclass(frozen=True)
class StepResult:
    number: int
    text: str
    answer: str
    rounds: tuple[Round, ...] = ()
    failed: bool = False
    """Whether it ended with no answer, as its `StepOptions` allowed."""
    reused: str = ""
    """The question whose answer it was given from the cache."""

    @property
    def passages(self) -> tuple[Passage, ...]:
        return tuple(passage for round_ in self.rounds for passage in round_.passages)


@dataclass(frozen=True)
class Ask:
    """A sub-question. Later ones refer to its answer as `#number`."""

    number: int
    text: str
    passages: int | None = None
    """See `Task.passages`."""
    evidence: tuple[Passage, ...] = ()
    """See `Task.evidence`."""
    options: StepOptions = StepOptions()
    literal: str = ""
    """If given, it is run as these words, in which a `#k` is text."""


@dataclass(frozen=True)
class Finish:
    """End with this answer or, given none, have the executor compose one from the steps."""

    answer: str | None = None


Action = tuple[Ask, ...] | Finish
"""Sub-questions that do not depend on each other, or the end."""


@dataclass(frozen=True)
class State:
    """A question in progress. It never changes, so any number of branches can start from it."""

    question: str
    steps: tuple[StepResult, ...] = ()
    answer: str | None = None
    cost: Cost = Cost()
    turns: tuple[Turn, ...] = ()
    """The executor's. See `Reply.turns`."""

    @property
    def done(self) -> bool:
        return self.answer is not None

    @property
    def facts(self) -> tuple[Fact, ...]:
        return tuple(Fact(step.text, step.answer) for step in self.steps if not step.failed)

    @property
    def failures(self) -> tuple[str, ...]:
        return tuple(step.text for step in self.steps if step.failed)

    def text_of(self, ask: Ask) -> str:
        """With the answers of earlier steps filled in."""
        return ask.literal or fill(ask.text, {s.number: s.answer for s in self.steps if s.number < ask.number})

    def with_step(self, step: StepResult, cost: Cost) -> "State":
        steps = sorted((*self.steps, step), key=lambda result: result.number)
        return replace(self, steps=tuple(steps), cost=self.cost + cost)

    def with_answers(self, answers: Mapping[int, str]) -> "State":
        """As if the steps with these numbers had been answered so."""
        return replace(self, steps=tuple(replace(s, answer=answers.get(s.number, s.answer)) for s in self.steps))


@dataclass(frozen=True)
class Episode:
    """One attempt at a question: a plan and, if it was executed, what came of it."""

    question: str
    plan: Plan | None
    """None if the planner's text was not a valid plan."""
    text: str = ""
    """What the planner wrote."""
    turns: tuple[Turn, ...] = ()
    steps: tuple[StepResult, ...] = ()
    answer: str = ""
    cost: Cost = Cost()
    own_passages: tuple[Passage, ...] = ()
    """Those of a search for the question itself, if the answer was written with them in view."""

    @property
    def passages(self) -> tuple[Passage, ...]:
        return (*(passage for step in self.steps for passage in step.passages), *self.own_passages)

    def ended_in(self, state: State) -> "Episode":
        cost, turns = self.cost + state.cost, self.turns + state.turns
        return replace(self, steps=state.steps, answer=state.answer or "", cost=cost, turns=turns)
