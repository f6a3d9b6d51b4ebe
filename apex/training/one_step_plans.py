"""Questions that need no splitting, from which the planner learns to leave such a question whole."""

from collections.abc import Sequence
from itertools import chain, zip_longest
from random import Random

from apex.core import Example, Plan


def one_step_examples(planned: Sequence[Example], others: Sequence[Example], count: int, seed: int) -> list[Example]:
    """Return at most `count` questions, each with itself as its plan.

    They are, in turn, a first step of one of the `planned` questions, and one of the `others` that has no plan and a
    single supporting passage. With both kinds, the planner cannot tell a simple question by its data set's style.
    """
    first_steps = {
        step: example.weight
        for example in planned
        if example.plan and len(example.plan) > 1
        for step, parents in zip(example.plan.steps, example.plan.parents, strict=True)
        if not parents
    }
    single_hops = {e.question: e.weight for e in others if not e.plan and len(e.supports) == 1}
    kinds = [Random(seed).sample(list(kind.items()), len(kind)) for kind in (first_steps, single_hops)]
    drawn = [each for each in chain.from_iterable(zip_longest(*kinds)) if each][:count]
    return [Example("", question, (), Plan((question,)), weight=weight) for question, weight in drawn]
