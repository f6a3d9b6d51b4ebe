"""Finds the parts that are at fault for a wrong answer, from the episode itself and from a run of the gold plan."""

from collections.abc import Sequence

from apex.agents import execute
from apex.core import Environment, Episode, Example, GoldStep, Need, Passage, StepResult, exact_match, token_f1
from apex.core.evidence import found_supports, mentions
from apex.core.names import NAME
from apex.core.plan import fill

CULPRITS = ("planner", "retriever", "reader", "unknown")
"""`unknown` is for a question that lacks the gold labels which would tell."""


def blame(
    environment: Environment,
    examples: Sequence[Example],
    episodes: Sequence[Episode],
    plan_scores: Sequence[float] = (),
    has_planner: bool = True,
) -> list[list[str]]:
    """Return the culprits of each episode's answer, with the surest first. An exact match has none.

    A plan with a score of 1 counts as the gold plan in other words. Without `plan_scores`, only the gold plan does.
    """
    wrong = [i for i, episode in enumerate(episodes) if not _is_right(examples[i], episode)]
    own = [i for i in wrong if has_planner and examples[i].plan and episodes[i].plan not in (None, examples[i].plan)]
    again = execute(environment, [Episode(examples[i].question, examples[i].plan) for i in own])
    by_gold_plan = dict(zip(own, again, strict=True))

    def culprits(i: int) -> list[str]:
        example, episode, gold = examples[i], episodes[i], by_gold_plan.get(i)
        if has_planner and (not episode.plan or (gold and _is_right(example, gold))):
            return ["planner"]
        if gold and not (plan_scores and plan_scores[i] >= 1):  # Only what the gold plan trips on too is another's.
            shared = _slips(example, episode).items() & _slips(example, gold).items()
            return [*(culprit for _, culprit in sorted(shared)), "planner"]
        if example.meets(frozenset({Need.SUB_ANSWERS})) and (has_planner or episode.plan == example.plan):
            return list(_slips(example, episode).values())
        if not example.supports:
            return ["unknown"]
        if all(found_supports(example, episode.passages)) or not any(step.rounds for step in episode.steps):
            return ["reader"]
        return ["unknown" if has_planner else "retriever"]

    found = {i: list(dict.fromkeys(culprits(i))) for i in wrong}
    return [found.get(i, []) for i in range(len(examples))]


def _is_right(example: Example, episode: Episode) -> bool:
    return bool(exact_match(episode.answer, example.answers, example.scoring))


def _slips(example: Example, episode: Episode) -> dict[int, str]:
    """Return the culprit of each gold step whose answer the episode lacks, though it has those that the step uses.

    If it has them all, the final answer was misread, which counts as a step after the last.
    """
    if not example.plan or not example.meets(frozenset({Need.SUB_ANSWERS})):
        return {}
    slips, reached = dict[int, str](), list[bool]()
    for position, (step, parents) in enumerate(zip(example.steps, example.plan.parents, strict=True)):
        answered = any(token_f1(own.answer, [step.answer], example.scoring) > 0.5 for own in episode.steps)
        if (ready := all(reached[parent] for parent in parents)) and not answered:
            shown = _shown_for(position, example, episode)
            slips[position] = "retriever" if _lacks_evidence(example, step, shown) else "reader"
        reached.append(ready and answered)
    return slips or {len(reached): "reader"}


def _shown_for(position: int, example: Example, episode: Episode) -> Sequence[Passage]:
    """Return the passages that the reader had when it answered the gold step at this position.

    In another plan, that is the step that has most of the gold step's names, and then most of its words. What other
    steps or the question's own search found was not in front of the reader.
    """
    assert example.plan
    if not episode.steps:
        return episode.own_passages
    if episode.plan == example.plan and position < len(episode.steps):
        return episode.steps[position].passages
    answers = {number: step.answer for number, step in enumerate(example.steps, 1)}
    asked = fill(example.plan.steps[position], answers)
    names = NAME.findall(asked)

    def likeness(step: StepResult) -> tuple[int, bool, float]:
        shared = sum(mentions(Passage("", "", step.text), name) for name in names)
        return shared, not step.failed, token_f1(step.text, [asked])

    return max(episode.steps, key=likeness).passages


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
