"""Labels questions that have no plan: a model proposes some, and one that leads to the gold answer is kept."""

import re
from collections.abc import Sequence
from dataclasses import replace

from apex.agents import Planner, execute
from apex.core import Environment, Episode, Example, GoldStep, Plan, strict_match
from apex.core.evidence import is_yes_or_no, source_of, support_recall

_LIST_MARK = re.compile(r"^(?:(?:Step )?\d{1,2}[.):]|[-*•]) +")


def label(
    examples: Sequence[Example],
    planner: Planner,
    environment: Environment,
    samples: int,
    temperature: float,
    seed: int,
    compose: bool,
) -> list[Example]:
    """Return the examples, with a model-labelled plan where the greedy one or a sampled one works. Gold plans stay.

    Do not `compose` where the composer searches for the question itself, which could make any plan seem to work.
    """
    open_ = [i for i, e in enumerate(examples) if e.plan is None and e.answers and not lacks_evidence(e)]
    kept: dict[int, Episode] = {}
    for count, heat in ((1, 0.0), (samples, temperature)):
        asked = [i for i in open_ if i not in kept or _recall(examples[i], kept[i]) < 1] if count else []
        proposed = planner.plan([examples[i].question for i in asked], count, heat, seed) if asked else []
        plans = list(dict.fromkeys((asked[n // count], _unmarked(e.plan)) for n, e in enumerate(proposed) if e.plan))
        episodes = execute(environment, [Episode(examples[i].question, plan) for i, plan in plans], compose=compose)
        for (i, _), episode in zip(plans, episodes, strict=True):
            if _works(examples[i], episode) and (
                i not in kept or _merit(examples[i], episode) > _merit(examples[i], kept[i])
            ):
                kept[i] = episode
    return [_labelled(example, kept[i]) if i in kept else example for i, example in enumerate(examples)]


def lacks_evidence(example: Example) -> bool:
    """Whether the example names evidence that the corpus does not hold, so that a right answer would be luck."""
    return bool(example.support_ids) and not example.has_evidence


def _unmarked(plan: Plan) -> Plan:
    """Return the plan without the numbers or bullets that a teacher may put before its steps."""
    return Plan(tuple(_LIST_MARK.sub("", step) for step in plan.steps))


def _works(example: Example, episode: Episode) -> bool:
    """Whether the answer is right and not luck: it needs some of the known evidence, and a yes or a no needs all."""
    if is_yes_or_no(example.answers[0]) and not (example.supports and _recall(example, episode) == 1):
        return False
    answered = all(step.answer for step in episode.steps)
    return (
        answered
        and bool(strict_match(episode.answer, example.answers, example.scoring))
        and _recall(example, episode) > 0
    )


def _merit(example: Example, episode: Episode) -> tuple[float, int]:
    return _recall(example, episode), -len(episode.steps)


def _recall(example: Example, episode: Episode) -> float:
    return support_recall(example, episode) if example.supports else 1.0


def _labelled(example: Example, episode: Episode) -> Example:
    steps = tuple(GoldStep(step.answer, evidence=(p,) if (p := source_of(step)) else ()) for step in episode.steps)
    return replace(example, plan=episode.plan, steps=steps, model_labelled=True)
