"""Finds the parts that are at fault for a wrong answer, from the episode itself and from a run of the gold plan."""

from collections.abc import Callable, Container, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import product
from typing import Any

from apex.agents import execute
from apex.core import Environment, Episode, Example, GoldStep, Need, Passage, exact_match, token_f1
from apex.core.evidence import found_supports, mentions
from apex.core.names import NAME
from apex.core.plan import REFERENCE, fill

CULPRITS = ("planner", "retriever", "reader", "unknown")
"""`unknown` is for a question that lacks the gold labels which would tell."""


@dataclass(frozen=True)
class Fault:
    """A part that is at fault for a wrong answer, with the place and the reason."""

    culprit: str
    reason: str
    step: int | None = None
    """The episode's step that is at fault, counted from 1. It is None if the fault lies in no single step."""


def blame_columns(found: Sequence[Sequence[Fault]]) -> dict[str, Sequence[Any]]:
    """Return what a predictions file says of each episode's faults, by key."""
    return {
        "blame": [faults[0].culprit if faults else None for faults in found],
        "faults": list(map(culprits, found)),
        "fault_reasons": [list(map(asdict, faults)) for faults in found],
    }


def find_faults(
    environment: Environment,
    examples: Sequence[Example],
    episodes: Sequence[Episode],
    plan_scores: Sequence[float] = (),
    has_planner: bool = True,
) -> list[list[Fault]]:
    """Return the faults behind each episode's answer, with the surest first. An exact match has none.

    A plan with a score of 1 counts as the gold plan in other words, unless it fails at a step that the gold plan gets
    right. Without `plan_scores`, only the gold plan does.
    """
    wrong = {i for i, episode in enumerate(episodes) if not _is_right(examples[i], episode)}
    differing = [
        i
        for i in sorted(wrong)
        if has_planner and examples[i].plan and episodes[i].plan not in (None, examples[i].plan)
    ]
    again = execute(environment, [Episode(examples[i].question, examples[i].plan) for i in differing])
    by_gold_plan = dict(zip(differing, again, strict=True))

    def faults(i: int) -> list[Fault]:
        example, episode, gold = examples[i], episodes[i], by_gold_plan.get(i)
        if has_planner and not episode.plan:
            return [Fault("planner", "The planner wrote no valid plan.")]
        if gold and _is_right(example, gold):
            return [_plan_fault(example, episode, "The gold plan gives the right answer")]
        slips = _slips(example, episode)
        if gold and (not plan_scores or plan_scores[i] < 1 or _is_outdone(example, slips, gold)):
            # Only what the gold plan trips on too is another part's fault.
            in_both = sorted(slips.items() & _slips(example, gold).items())
            found = (_slip_fault(example, episode, *slip) for slip in in_both)
            shared = [replace(fault, reason=f"{fault.reason} The gold plan fails there too.") for fault in found]
            return [*shared, _plan_fault(example, episode, "The plan differs from the gold plan", shared)]
        if example.meets(frozenset({Need.SUB_ANSWERS})) and (has_planner or episode.plan == example.plan):
            return [_slip_fault(example, episode, *slip) for slip in slips.items()]
        return [_evidence_fault(example, episode, has_planner)]

    return [faults(i) if i in wrong else [] for i in range(len(examples))]


def culprits(faults: Sequence[Fault]) -> list[str]:
    """Return the parts that these faults lie in, each once."""
    return list(dict.fromkeys(fault.culprit for fault in faults))


def _is_right(example: Example, episode: Episode) -> bool:
    return bool(exact_match(episode.answer, example.answers, example.scoring))


def _evidence_fault(example: Example, episode: Episode, has_planner: bool) -> Fault:
    """Judge an episode by its gold passages alone, for want of gold steps to hold it against."""
    only_step = 1 if len(episode.steps) == 1 else None
    if not example.supports:
        return Fault("unknown", "The question has no gold steps or passages that would tell which part failed.")
    if not any(step.rounds for step in episode.steps):
        return Fault("reader", "The reader answered wrongly, and no step made a search.", only_step)
    found = found_supports(example, episode.passages)
    if all(found):
        return Fault("reader", "The searches brought every gold passage, and the answer is still wrong.", only_step)
    lacking = f"No search brought {found.count(False)} of the {len(found)} gold passages"
    if has_planner:
        return Fault("unknown", f"{lacking}, and without gold steps the plan or the search may be the cause.")
    return Fault("retriever", f"{lacking}.", only_step)


def _plan_fault(example: Example, episode: Episode, grounds: str, others: Sequence[Fault] = ()) -> Fault:
    """Find where the plan leaves the gold plan. A step follows a gold step if it has that one's words or answer.

    Words that differ only in their references count last, so a step is not marked for an answer that it inherited.
    """
    assert example.plan and episode.plan
    gold, plan = example.plan.steps, episode.plan.steps
    answers = dict(enumerate(step.answer for step in episode.steps))
    likenesses: tuple[Callable[[int, int], bool], ...] = (
        lambda own, at: plan[own] == gold[at],
        lambda own, at: bool(example.steps) and _has_answer(example, example.steps[at], answers.get(own, "")),
        lambda own, at: REFERENCE.sub("#", plan[own]) == REFERENCE.sub("#", gold[at]),
    )
    lacking, stray = list(range(len(gold))), list(range(len(plan)))
    for follows, own, at in product(likenesses, stray, lacking):
        if own in stray and at in lacking and follows(own, at):
            stray.remove(own)
            lacking.remove(at)
    if stray:
        marked = {fault.step for fault in others}
        rank, step = min(enumerate(own + 1 for own in stray), key=lambda pair: pair[1] in marked)
        left = lacking[rank:] or lacking[-1:]
        instead = f"asks “{_asked(example, left[0])}”" if left else "has no such step."
        return Fault("planner", f"{grounds}. Step {step} goes astray: the gold plan {instead}", step)
    if lacking:
        step = min(lacking[0] + 1, len(plan))
        missing = f"{'after' if lacking[0] >= step else 'before'} step {step}: “{_asked(example, lacking[0])}”"
        return Fault("planner", f"{grounds}. A gold step is missing {missing}", step)
    step = next(number for number, (text, other) in enumerate(zip(plan, gold, strict=True), 1) if text != other)
    return Fault("planner", f"{grounds}. At step {step}, the gold plan asks “{gold[step - 1]}”", step)


def _slip_fault(example: Example, episode: Episode, position: int, culprit: str) -> Fault:
    """Put into words one of the slips that `_slips` finds."""
    if position == len(example.steps):
        return Fault(culprit, "The steps found every gold step's answer, and the final answer is still wrong.")
    gold, place = example.steps[position], _step_for(position, example, episode)
    step = None if place is None else place + 1
    who = f"Step {step}" if step else "The episode"
    had = ", although it had the gold passage" if gold.evidence else ""
    why = ", and its searches did not bring the gold passage" if culprit == "retriever" else had
    return Fault(culprit, f"{who} should have answered “{gold.answer}”{why}.", step)


def _has_answer(example: Example, step: GoldStep, answer: str) -> bool:
    return bool(step.answer) and token_f1(answer, [step.answer], example.scoring) > 0.5


def _is_answered(example: Example, step: GoldStep, episode: Episode) -> bool:
    return any(_has_answer(example, step, result.answer) for result in episode.steps)


def _is_outdone(example: Example, slips: Container[int], gold: Episode) -> bool:
    """Whether the run of the gold plan answers one of the gold steps at which an episode slips."""
    return any(_is_answered(example, step, gold) for position, step in enumerate(example.steps) if position in slips)


def _asked(example: Example, position: int) -> str:
    """Return the gold step at this position, with the gold answers in place of its references."""
    assert example.plan
    answers = {number: step.answer for number, step in enumerate(example.steps, 1) if step.answer}
    return fill(example.plan.steps[position], answers)


def _slips(example: Example, episode: Episode) -> dict[int, str]:
    """Return the culprit of each gold step whose answer the episode lacks, though it has those that the step uses.

    If it has them all, the final answer was misread, which counts as a step after the last. What other steps or the
    question's own search found was not in front of the reader.
    """
    if not example.plan or not example.meets(frozenset({Need.SUB_ANSWERS})):
        return {}
    slips, reached = dict[int, str](), list[bool]()
    for position, (step, parents) in enumerate(zip(example.steps, example.plan.parents, strict=True)):
        answered = _is_answered(example, step, episode)
        if (ready := all(reached[parent] for parent in parents)) and not answered:
            place = _step_for(position, example, episode)
            shown = episode.own_passages if place is None else episode.steps[place].passages
            slips[position] = "retriever" if _lacks_evidence(example, step, shown) else "reader"
        reached.append(ready and answered)
    return slips or {len(reached): "reader"}


def _step_for(position: int, example: Example, episode: Episode) -> int | None:
    """Return the position of the episode's step that stands for the gold step at this position, if it has steps.

    In another plan, that is the step that has most of the gold step's names, and then most of its words.
    """
    if episode.plan == example.plan and position < len(episode.steps):
        return position
    asked = _asked(example, position)
    names = NAME.findall(asked)

    def likeness(place: int) -> tuple[int, bool, float]:
        step = episode.steps[place]
        shared = sum(mentions(Passage("", "", step.text), name) for name in names)
        return shared, not step.failed, token_f1(step.text, [asked])

    return max(range(len(episode.steps)), key=likeness, default=None)


def _lacks_evidence(example: Example, step: GoldStep, shown: Sequence[Passage]) -> bool:
    """Whether the step has evidence, in the corpus or lost from it, that is not among the passages shown.

    A server's passages may have other ids, so one with the evidence's title and the step's answer counts too.
    """
    lost = () if example.has_evidence else example.supports
    needed = step.evidence or [passage for passage in lost if mentions(passage, step.answer)]
    return bool(needed) and not any(
        seen.id == gold.id or (seen.title == gold.title and mentions(seen, step.answer))
        for gold in needed
        for seen in shown
    )
