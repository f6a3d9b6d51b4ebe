"""Finds the cause of a wrong answer, by running it again with gold parts swapped in to see which swap fixes it."""

from collections.abc import Mapping, Sequence

from apex.agents import Overrides, execute
from apex.core import Environment, Episode, Example, Passage, exact_match, token_f1
from apex.core.evidence import mentions

Evidence = Mapping[int, tuple[Passage, ...]]
"""Gold passages, by step number."""
CULPRITS = ("planner", "retriever", "reader", "unknown")
"""`unknown` is for a question that lacks the gold plan or passages to swap in."""


def blame(environment: Environment, examples: Sequence[Example], episodes: Sequence[Episode]) -> list[str | None]:
    """Return the culprit of each episode's answer, or None for an exact match.

    It is the planner if the gold plan fixes the answer, the retriever if the gold plan with the gold passages does, and
    the reader if neither does.
    """
    verdicts: dict[int, str] = {
        i: "unknown"
        for i, (example, episode) in enumerate(zip(examples, episodes, strict=True))
        if not exact_match(episode.answer, example.answers)
    }

    def fixed(evidence: Mapping[int, Evidence]) -> dict[int, Episode]:
        gold = [Episode(examples[i].question, examples[i].plan) for i in evidence]
        again = zip(
            evidence, execute(environment, gold, [Overrides(evidence=e) for e in evidence.values()]), strict=True
        )
        return {i: episode for i, episode in again if exact_match(episode.answer, examples[i].answers)}

    planned = [i for i in verdicts if examples[i].plan]
    by_plan = fixed({i: {} for i in planned if episodes[i].plan != examples[i].plan})
    evidence = {i: found for i in planned if i not in by_plan and any((found := _evidence(examples[i])).values())}
    # A gold passage would answer a step that was asked about the wrong thing, and so hide the misreading before it.
    by_passages = fixed({i: _earned(evidence[i], examples[i], episode) for i, episode in fixed(evidence).items()})
    verdicts |= dict.fromkeys(evidence, "reader") | dict.fromkeys(by_passages, "retriever")
    verdicts |= dict.fromkeys(by_plan, "planner")
    return [verdicts.get(i) for i in range(len(examples))]


def _earned(evidence: Evidence, example: Example, episode: Episode) -> Evidence:
    """Return the evidence of only those steps that depend on no wrong answer."""
    misled: list[bool] = []
    wrong = [token_f1(own.answer, [gold.answer]) <= 0.5 for own, gold in zip(episode.steps, example.steps, strict=True)]
    for parents in example.plan.parents if example.plan else ():
        misled.append(any(misled[parent] or wrong[parent] for parent in parents))
    return {number: passages for number, passages in evidence.items() if not misled[number - 1]}


def _evidence(example: Example) -> Evidence:
    """Return each step's evidence or, where the corpus lacks it, the question's own supports that hold its answer."""
    lost = () if example.has_evidence else example.supports
    return {
        number: step.evidence or tuple(p for p in lost if mentions(p, step.answer))
        for number, step in enumerate(example.steps, 1)
    }
