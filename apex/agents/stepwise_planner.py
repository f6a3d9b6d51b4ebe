"""The stepwise planner: a model that writes the next sub-question from what is known, and says when to stop."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from apex.agents.chains import C, Chain
from apex.agents.choosing import YES, log_odds
from apex.agents.dedup_engine import DedupEngine
from apex.agents.prompts import check_template, render_facts, render_passages
from apex.core import Ask, Completion, Cost, Passage, Sampling, ScoringEngine, State, StepOptions, Vocabulary
from apex.core.errors import require
from apex.core.plan import question_key

_REDRAW_TEMPERATURE = 1.0
Repeats = Callable[[Sequence[tuple[C, str]]], list[tuple[C, bool]]]
"""Returns each chain, with the call's cost added, and whether it has asked the proposed question before."""


@dataclass(frozen=True)
class StepwisePrompts:
    """The stepwise planner's templates. The first four have `{question}` and `{facts}`, and may have `{failed}`."""

    next: str
    """Ask the next sub-question, with its entities named."""
    stop: str
    """Say yes if the facts are enough, and else no."""
    guess: str
    """Answer from the facts alone, or give `no_answer`. Replies to it are only scored, and never sampled."""
    answer: str
    """Answer from the facts and the question's own `{passages}`."""
    failure: str
    """One line of `{failed}`, which holds the `{step}` that failed."""
    no_answer: str

    def __post_init__(self) -> None:
        for name in ("next", "stop", "guess", "answer"):
            fields = {"question", "facts", *(["passages"] if name == "answer" else [])}
            check_template(name, getattr(self, name), fields, frozenset({"failed"}))
        check_template("failure", self.failure, {"step"})
        require(self.no_answer.strip(), "no_answer must not be empty")

    def render(self, template: str, state: State, passages: str = "") -> str:
        """Fill a template with the state's question, facts and failed steps."""
        failed = "\n".join(self.failure.format(step=step) for step in state.failures)
        facts = render_facts(state.facts)
        return template.format(question=state.question, facts=facts, failed=failed, passages=passages).strip()


@dataclass(frozen=True)
class StepwiseSettings:
    """The stepwise planner's prompts, and the limits on its chains."""

    prompts: StepwisePrompts
    max_steps: int = 6
    max_new_tokens: int = 32
    max_rounds: int | None = 1
    """The most searches for one sub-question. None allows as many as the executor makes."""
    passages: int = 2
    """How many passages are retrieved for the main question, by a method that answers from them."""
    max_passage_tokens: int = 256

    def __post_init__(self) -> None:
        for key in ("max_steps", "max_new_tokens", "passages", "max_passage_tokens"):
            require(getattr(self, key) > 0, f"{key} must be above 0")
        require(self.max_rounds is None or self.max_rounds > 0, "max_rounds must be above 0, or null")

    @property
    def options(self) -> StepOptions:
        """The options with which the executor runs each sub-question."""
        return StepOptions(self.max_rounds, may_decline=True)

    def answer_prompts(
        self, states: Sequence[State], passages: Sequence[Sequence[Passage]], vocabulary: Vocabulary
    ) -> list[tuple[str, int]]:
        """Return the `answer` prompt of each state, and how many of its passages were cut to fit."""
        queries = [f"{state.question}\n{render_facts(state.facts)}" for state in states]
        shown = zip(states, render_passages(passages, vocabulary, self.max_passage_tokens, queries), strict=True)
        return [(self.prompts.render(self.prompts.answer, s, "\n".join(texts)), cuts) for s, (texts, cuts) in shown]


def said_before(proposed: Sequence[tuple[C, str]]) -> list[tuple[C, bool]]:
    """Return each chain, and whether one of its steps already has the proposed question's wording."""
    return [(c, any(question_key(s.text) == question_key(text) for s in c.state.steps)) for c, text in proposed]


class StepwisePlanner:
    """A model that extends chains one sub-question at a time. Each sampling call takes the next of `seeds`."""

    def __init__(self, engine: ScoringEngine, settings: StepwiseSettings) -> None:
        self._engine, self.settings, self._prompts = engine, settings, settings.prompts

    def grouped(self) -> "StepwisePlanner":
        """Return a planner that reads a repeated prompt once, for batches in which many chains are the same."""
        return StepwisePlanner(DedupEngine(self._engine), self.settings)

    def propose(
        self,
        chains: Sequence[C],
        seeds: Iterator[int],
        temperature: float = 0.0,
        repeats: Repeats[C] | None = said_before,
        force_answer: bool = False,
    ) -> list[tuple[C, Ask | None]]:
        """Return each chain with its next step, or with None if it is stuck.

        A repeat is drawn again, once. A chain is stuck on a second repeat, and on a reply that is empty or cut off.
        """
        drawn = self._draw(chains, temperature, seeds)
        if repeats:
            drawn, again = _without(repeats, drawn)
            redrawn = self._draw([drawn[i][0] for i in again], max(temperature, _REDRAW_TEMPERATURE), seeds)
            for i, pair in zip(again, _without(repeats, redrawn)[0], strict=True):
                drawn[i] = pair
        options = replace(self.settings.options, force_answer=force_answer)
        return [(chain, chain.ask(text, options) if text else None) for chain, text in drawn]

    def stops(self, chains: Sequence[Chain], bias: float = 0.0) -> list[tuple[Chain, bool]]:
        """Return each chain, and whether yes is the likelier reply to `stop` once `bias` is added to its logit."""
        judged = log_odds(self._engine, self._render(self._prompts.stop, chains))
        return [(chain.with_cost(cost), odds + bias > 0) for chain, (odds, cost) in zip(chains, judged, strict=True)]

    def draw_stops(self, chains: Sequence[Chain], seeds: Iterator[int], temperature: float) -> list[tuple[Chain, bool]]:
        """Sample whether each chain stops, as a one-token turn that RL can train. The first token of yes counts."""
        replies = self._generate(self._render(self._prompts.stop, chains), Sampling(1, temperature, seed=next(seeds)))
        return [
            (chain.with_cost(reply.cost, reply.turn), bool(reply.text) and YES.startswith(reply.text.casefold()))
            for chain, reply in zip(chains, replies, strict=True)
        ]

    def likelihoods(self, states: Sequence[State], answers: Sequence[str]) -> list[Completion]:
        """Score each answer as the reply to the `guess` prompt of its state."""
        prompts = [self._prompts.render(self._prompts.guess, state) for state in states]
        return self._engine.score(prompts, answers) if prompts else []

    def doubts(self, chains: Sequence[Chain]) -> list[tuple[float, Cost]]:
        """Return, for each chain, the mean log-prob of `no_answer` as its guess, and the cost of the call."""
        replies = self.likelihoods([chain.state for chain in chains], [self._prompts.no_answer] * len(chains))
        return [(fmean(reply.turn.logprobs), reply.cost) for reply in replies]

    def answer(self, chains: Sequence[Chain], passages: Sequence[Sequence[Passage]]) -> list[tuple[Chain, str]]:
        """Return each chain with its final answer, written from its facts and these passages."""
        prompts = self.settings.answer_prompts([chain.state for chain in chains], passages, self._engine)
        replies = self._generate([prompt for prompt, _ in prompts], Sampling(self.settings.max_new_tokens))
        return [
            (chain.with_cost(reply.cost + Cost(cut_passages=cuts)), reply.text)
            for chain, (_, cuts), reply in zip(chains, prompts, replies, strict=True)
        ]

    def _draw(self, chains: Sequence[C], temperature: float, seeds: Iterator[int]) -> list[tuple[C, str]]:
        sampling = Sampling(self.settings.max_new_tokens, temperature, seed=next(seeds))
        replies = self._generate(self._render(self._prompts.next, chains), sampling)
        return [
            (chain.with_cost(r.cost, r.turn), " ".join(r.text.split()) if r.finished and question_key(r.text) else "")
            for chain, r in zip(chains, replies, strict=True)
        ]

    def _render(self, template: str, chains: Sequence[Chain]) -> list[str]:
        return [self._prompts.render(template, chain.state) for chain in chains]

    def _generate(self, prompts: Sequence[str], sampling: Sampling) -> list[Completion]:
        return [group[0] for group in self._engine.generate(prompts, sampling, "planner")] if prompts else []


def _without(repeats: Repeats[C], drawn: Sequence[tuple[C, str]]) -> tuple[list[tuple[C, str]], list[int]]:
    """Return the draws with each repeat blanked, and the positions of the repeats."""
    judged = list(zip(repeats(drawn), drawn, strict=True))
    kept = [(chain, "" if repeat else text) for (chain, repeat), (_, text) in judged]
    return kept, [i for i, ((_, repeat), _) in enumerate(judged) if repeat]
