"""The records of answering a question: actions, states, turns and episodes."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

from apex.core.data import Passage
from apex.core.plan import Plan, fill, question_key


@dataclass(frozen=True)
class Turn:
    """One model call as token ids. Training uses these ids, never the decoded text."""

    role: str
    prompt_ids: tuple[int, ...]
    ids: tuple[int, ...]
    logprobs: tuple[float, ...] = ()
    """The log-probs of `ids` at the sampling temperature. A demonstration has none."""


@dataclass(frozen=True)
class Completion:
    """A model's reply to one prompt, as text and as token ids."""

    text: str
    """The reply, without its thought or its stop string."""
    turn: Turn
    finished: bool
    """False if the length cap cut it off."""
    tokens: int = 0
    """The number of tokens in the prompt and the reply, from an engine that counts them and gives no ids."""
    thought: str = ""
    """What the model wrote before `text`, up to `</think>`. Its tokens are in the turn, so it is trained on."""

    @property
    def cost(self) -> "Cost":
        """Return the cost of this one model call."""
        return Cost(calls=1, tokens=self.tokens or len(self.turn.prompt_ids) + len(self.turn.ids))


@dataclass(frozen=True)
class Cost:
    """The work done for an answer, counted as if nothing were cached."""

    calls: int = 0
    tokens: int = 0
    searches: int = 0
    cut_passages: int = 0
    sieve_calls: int = 0
    """How many of `calls` a sieve made to choose passages."""

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(**{name: count + getattr(other, name) for name, count in vars(self).items()})


@dataclass(frozen=True)
class Fact:
    """A step's question with its answer."""

    question: str
    answer: str


@dataclass(frozen=True)
class StepOptions:
    """The options with which a method overrides how the executor runs a step."""

    rounds: int | None = None
    """The most searches to make, if that is fewer than the executor's own limit."""
    may_decline: bool = False
    """Whether the last round may decline too, and so fail the step."""
    sieve: str = ""
    """The name of the sieve that stands between the retriever and the reader."""
    reads: bool = True
    """Whether the passages are read. If not, the step returns those of its first search, and no answer."""
    direct: bool = False
    """Whether the step bypasses the sieve and the cache, which are meant for sub-questions."""
    force_answer: bool = False
    """Whether, with `may_decline`, the last round must answer if it has a passage, so only a step with none fails."""

    @property
    def key(self) -> dict[str, Any]:
        """Return the fields for stored hashes. Defaults are left out, so that a new field changes no hash."""
        values = {f.name: value for f in fields(self) if (value := getattr(self, f.name)) != f.default}
        return {"insists" if name == "force_answer" else name: value for name, value in values.items()}  # As stored.

    @property
    def must_answer(self) -> bool:
        """Whether the last round's prompt gives the reader no option to decline."""
        return self.force_answer or not self.may_decline


@dataclass(frozen=True)
class Task:
    """A step in the form that the executor receives."""

    text: str
    """The step, with its references filled in."""
    question: str
    """The main question."""
    known: tuple[Fact, ...] = ()
    passages: int | None = None
    """If given, one search for this many passages replaces the executor's loop. 0 answers from memory."""
    evidence: tuple[Passage, ...] = ()
    """If given, every search finds these, and the retriever is not asked. Blame swaps gold passages in this way.

    In the task of composing the final answer, these are the passages that the steps took their answers from.
    """
    options: StepOptions = StepOptions()

    @property
    def is_whole(self) -> bool:
        """Whether the step is the main question itself, and leaves the way of searching to the executor."""
        free = self.passages is None and not self.options.may_decline
        return free and question_key(self.text) == question_key(self.question)


@dataclass(frozen=True)
class Round:
    """One search, and the passages it brought that the step had not yet seen."""

    query: str
    passages: tuple[Passage, ...]


def rounds_from(stored: Iterable[Any]) -> tuple[Round, ...]:
    """Rebuild rounds from the JSON of `astuple`. Fields are stored by position: add new ones last, with a default."""
    return tuple(Round(query, tuple(Passage(*p) for p in passages), *rest) for query, passages, *rest in stored)


@dataclass(frozen=True)
class Reply:
    """The executor's answer to a task."""

    answer: str | None
    """The answer, or None if the known facts or the passages found do not suffice."""
    rounds: tuple[Round, ...] = ()
    cost: Cost = Cost()
    used_context: bool = False
    """Whether a search depended on more of the task than its text. If not, other questions may reuse it."""
    turns: tuple[Turn, ...] = ()
    """The executor's model calls. Only an executor that is being trained keeps them."""


@dataclass(frozen=True)
class StepResult:
    """An executed step, with its answer and its searches."""

    number: int
    text: str
    answer: str
    rounds: tuple[Round, ...] = ()
    failed: bool = False
    """Whether it ended with no answer, as its `StepOptions` allowed."""
    reused: str = ""
    """The cached question whose answer this step reused, if any."""

    @property
    def passages(self) -> tuple[Passage, ...]:
        """Return the passages of all the step's searches, in order."""
        return tuple(passage for round_ in self.rounds for passage in round_.passages)


@dataclass(frozen=True)
class Ask:
    """A request to answer a sub-question. Later ones refer to its answer as `#number`."""

    number: int
    text: str
    passages: int | None = None
    """See `Task.passages`."""
    evidence: tuple[Passage, ...] = ()
    """See `Task.evidence`."""
    options: StepOptions = StepOptions()
    literal: str = ""
    """If given, the exact text to run in place of `text`. A `#k` in it is not a reference."""


@dataclass(frozen=True)
class Finish:
    """An action that ends the episode with this answer. With none, the executor composes one from the steps."""

    answer: str | None = None


Action = tuple[Ask, ...] | Finish
"""Either sub-questions that do not depend on each other, or the end of the episode."""


@dataclass(frozen=True)
class State:
    """A question in progress. It never changes, so any number of branches can start from it."""

    question: str
    steps: tuple[StepResult, ...] = ()
    answer: str | None = None
    cost: Cost = Cost()
    turns: tuple[Turn, ...] = ()
    """The executor's model calls. See `Reply.turns`."""
    own_passages: tuple[Passage, ...] = ()
    """See `Episode.own_passages`."""

    @property
    def done(self) -> bool:
        """Whether the question has its final answer."""
        return self.answer is not None

    @property
    def facts(self) -> tuple[Fact, ...]:
        """Return the steps that were answered."""
        return tuple(Fact(step.text, step.answer) for step in self.steps if not step.failed)

    @property
    def failures(self) -> tuple[str, ...]:
        """Return the text of each step that failed."""
        return tuple(step.text for step in self.steps if step.failed)

    def text_of(self, ask: Ask) -> str:
        """Return the sub-question's text, with the answers of earlier steps filled in."""
        return ask.literal or fill(ask.text, {s.number: s.answer for s in self.steps if s.number < ask.number})

    def with_step(self, step: StepResult, cost: Cost) -> "State":
        """Return the state with this step and its cost added."""
        steps = sorted((*self.steps, step), key=lambda result: result.number)
        return replace(self, steps=tuple(steps), cost=self.cost + cost)

    def with_answers(self, answers: Mapping[int, str]) -> "State":
        """Return the state with the answers of these steps replaced. The keys are step numbers."""
        return replace(self, steps=tuple(replace(s, answer=answers.get(s.number, s.answer)) for s in self.steps))


@dataclass(frozen=True)
class Episode:
    """One attempt at a question: a plan and, if it was executed, what came of it."""

    question: str
    plan: Plan | None
    """The plan, or None if the planner's text was not a valid plan. The question may then have run as one step."""
    text: str = ""
    """What the planner wrote."""
    turns: tuple[Turn, ...] = ()
    steps: tuple[StepResult, ...] = ()
    answer: str = ""
    cost: Cost = Cost()
    own_passages: tuple[Passage, ...] = ()
    """The passages of a search for the main question, if the final answer was written with them in view."""
    plan_only: bool = False
    """Whether its plan was left unrun on purpose, so that the terms which need a run leave it out."""
    supported: bool | None = None
    """Whether the passages support the answer. A run's `ask` judges that; in training and evaluation it is None."""
    doubt: str = ""
    """Why they do not, if they do not."""

    @property
    def passages(self) -> tuple[Passage, ...]:
        """Return every passage that the episode retrieved."""
        return (*(passage for step in self.steps for passage in step.passages), *self.own_passages)

    def ended_in(self, state: State) -> "Episode":
        """Return the episode with the steps and answer of its final state, and that state's cost and turns added."""
        cost, turns = self.cost + state.cost, self.turns + state.turns
        answer, own = state.answer or "", state.own_passages
        return replace(self, steps=state.steps, answer=answer, cost=cost, turns=turns, own_passages=own)
