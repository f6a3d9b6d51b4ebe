"""Verdicts on steps, to train the PRM: by rule from gold plans, or from a judge that sees no gold label."""

from collections.abc import Sequence
from dataclasses import dataclass

from apex.agents.prompts import check_template
from apex.core import Engine, Example, Passage, Sampling, State, StepResult, strict_f1
from apex.core.errors import require
from apex.core.evidence import mentions, states
from apex.core.plan import question_key
from apex.core.scoring import normalize
from apex.methods.pro_step.prm import PrmPrompts, Verdict
from apex.training.trajectories import gold_facts

_SAME_ANSWER = 0.6
"""The least F1 of two spellings of one answer."""


@dataclass(frozen=True)
class Critique:
    """The one-line critique that the rule writes."""

    line: str
    """A template with the step that was `{needed}`, and what the evidence that was shown `{gives}`."""
    nothing: str
    """The text for either field where there is none."""

    def __post_init__(self) -> None:
        check_template("line", self.line, set(), frozenset({"needed", "gives"}))

    def write(self, needed: str, gives: str) -> str:
        """Fill in the template."""
        return self.line.format(needed=needed or f"{self.nothing}.", gives=gives or self.nothing)


def by_rule(example: Example, state: State, critique: Critique, prompts: PrmPrompts) -> Verdict | None:
    """Judge a step against the gold plan.

    A step is valid if it is a gold step that is due, and grounded if its evidence came back and gave its answer. The
    final answer is valid once every gold step is done, and grounded if it is then the right one. After a misread step
    the result is None, since no one could tell from the facts that what follows is wrong.
    """
    done, texts = set[int](), [fact.question for fact in gold_facts(example)]
    for step in state.steps if state.done else state.steps[:-1]:
        if not step.failed and (position := _matched(example, done, step)) is not None:
            if not _same(step.answer, example.steps[position].answer):
                return None
            done.add(position)
    needed = next((texts[position] for position in _due(example, done)), "")
    if state.answer is not None:
        right = not needed and _same(state.answer, *example.answers)
        gives = "" if needed else state.answer if right else example.answers[0]
        return Verdict(critique.write(needed, gives), not needed, right)

    step = state.steps[-1]
    if (position := _matched(example, done, step)) is None:
        quoted = bool(step.answer) and any(mentions(passage, step.answer) for passage in step.passages)
        return Verdict(critique.write(needed, step.answer if quoted else ""), False, quoted)
    gold = example.steps[position]
    right = _has_evidence(example, position, step.passages) and _same(step.answer, gold.answer)
    seen = _has_evidence(example, position, prompts.shown(state))  # To name what it was not shown, it would guess.
    return Verdict(critique.write(step.text, step.answer if right else gold.answer if seen else ""), True, right)


def _due(example: Example, done: set[int]) -> list[int]:
    assert example.plan
    return [i for i, parents in enumerate(example.plan.parents) if i not in done and done.issuperset(parents)]


def _matched(example: Example, done: set[int], step: StepResult) -> int | None:
    """Find the due gold step that this one matches, by its words or else by its evidence and its answer."""
    due, facts = _due(example, done), gold_facts(example)
    worded = [i for i in due if question_key(facts[i].question) == question_key(step.text)]
    answered = [i for i in due if _same(step.answer, facts[i].answer) and _has_evidence(example, i, step.passages)]
    return next(iter(worded + answered), None)


def _has_evidence(example: Example, position: int, passages: Sequence[Passage]) -> bool:
    """Whether the passages hold a gold step's evidence. A step that only compares earlier answers needs none."""
    fact, wanted = gold_facts(example)[position], example.steps[position].evidence
    ids = {passage.id for passage in wanted}
    return not wanted or any(p.id in ids or states(p, fact.question, fact.answer, wanted) for p in passages)


def _same(answer: str, *golds: str) -> bool:
    """Whether the answer is one of the gold ones. It may add or lack a word, but not have another in its place."""
    words = set(normalize(answer).split())
    nested = [gold for gold in golds if words <= (own := set(normalize(gold).split())) or own <= words]
    return bool(nested) and strict_f1(answer, nested) >= _SAME_ANSWER


@dataclass(frozen=True)
class Judging:
    """The settings for a judge that labels steps."""

    prompt: str
    """A template with the `{case}`, as the PRM sees it, that asks for a critique ending as the PRM's does."""
    max_new_tokens: int = 256

    def __post_init__(self) -> None:
        check_template("prompt", self.prompt, {"case"})
        require(self.max_new_tokens > 0, "max_new_tokens must be above 0")


def by_judge(states: Sequence[State], judge: Engine, cases: PrmPrompts, judging: Judging) -> list[Verdict | None]:
    """Return the judge's verdict on each state, or None where its reply ends in no verdict."""
    prompts = [judging.prompt.format(case=case) for case, _ in cases.render(states, judge)]
    return [Verdict.read(group[0]) for group in judge.generate(prompts, Sampling(judging.max_new_tokens), "judge")]
