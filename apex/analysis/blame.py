"""Who is to blame for a wrong answer: run it again with gold parts swapped in, and see which swap mends it."""

from collections.abc import Sequence

from apex.agents import Overrides, execute
from apex.core import Environment, Episode, Example, Passage, exact_match
from apex.core.scoring import normalize

CULPRITS = ("planner", "retriever", "reader", "unknown")
"""`unknown` is for a question that lacks the gold plan or passages to swap in."""


def blame(environment: Environment, examples: Sequence[Example], episodes: Sequence[Episode]) -> list[str | None]:
    """None for an exact match. Else the planner if the gold plan mends the answer, the retriever if the gold plan with
    the gold passages does, and the reader if neither does."""
    verdicts: dict[int, str] = {
        i: "unknown"
        for i, (example, episode) in enumerate(zip(examples, episodes, strict=True))
        if not exact_match(episode.answer, example.answers)
    }

    def mended(swaps: dict[int, Overrides]) -> set[int]:
        gold = [Episode(examples[i].question, examples[i].plan) for i in swaps]
        again = zip(swaps, execute(environment, gold, list(swaps.values())), strict=True)
        return {i for i, episode in again if exact_match(episode.answer, examples[i].answers)}

    planned = [i for i in verdicts if examples[i].plan]
    by_plan = mended({i: Overrides() for i in planned if episodes[i].plan != examples[i].plan})
    evidence = {i: _evidence(examples[i]) for i in planned if i not in by_plan}
    swaps = {i: Overrides(evidence=passages) for i, passages in evidence.items() if any(passages.values())}
    verdicts |= dict.fromkeys(swaps, "reader") | dict.fromkeys(mended(swaps), "retriever")
    verdicts |= dict.fromkeys(by_plan, "planner")
    return [verdicts.get(i) for i in range(len(examples))]


def _evidence(example: Example) -> dict[int, tuple[Passage, ...]]:
    """By step number. Where the corpus lacks a step's evidence, the question's own supports that hold its answer."""
    lost = () if example.has_evidence else example.supports
    return {
        number: step.evidence or tuple(p for p in lost if f" {normalize(step.answer)} " in f" {normalize(p.text)} ")
        for number, step in enumerate(example.steps, 1)
    }
