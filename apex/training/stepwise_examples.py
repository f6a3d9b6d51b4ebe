"""A stepwise planner's SFT examples, from gold plans or from any other chain of answered steps."""

from collections.abc import Collection, Sequence
from random import Random
from typing import Literal

from apex.agents.choosing import NO, YES
from apex.agents.stepwise_planner import StepwisePrompts
from apex.core import Example, State
from apex.training.gold_chains import OtherRelations, gold_chain, has_chain, prefix
from apex.training.sft import Demonstration

ExampleKind = Literal["next", "stop", "guess"]
"""A kind of SFT example, named after the prompt that it trains."""


def chain_examples(
    example: Example, chain: State, enough: int, prompts: StepwisePrompts, kinds: Collection[ExampleKind]
) -> list[Demonstration]:
    """Return an SFT example of each kind for each step of a chain, whose first `enough` steps answer the question."""
    shown = []
    for done, step in enumerate(chain.steps, 1):
        after = prefix(chain, done)
        by_kind = {
            "next": (prompts.render(prompts.next, prefix(chain, done - 1)), step.text),
            "stop": (prompts.render(prompts.stop, after), YES if done >= enough else NO),
            "guess": (
                prompts.render(prompts.guess, after),
                example.answers[0] if done >= enough else prompts.no_answer,
            ),
        }
        shown += [Demonstration(*by_kind[kind], example.weight) for kind in kinds]
    return shown


def gold_examples(
    examples: Sequence[Example], prompts: StepwisePrompts, kinds: Collection[ExampleKind], setbacks: float, seed: int
) -> list[Demonstration]:
    """Return the SFT examples of the gold chains.

    For the share `setbacks` of the steps, the gold step is also shown as what follows a wrong one that failed.
    """
    random, other, shown = Random(seed), OtherRelations(examples), list[Demonstration]()
    for example in filter(has_chain, examples):
        chain = gold_chain(example)
        shown += chain_examples(example, chain, len(chain.steps), prompts, kinds)
        for done, step in enumerate(chain.steps):
            if random.random() < setbacks and (wrong := other(example, done, random)):
                prompt = prompts.render(prompts.next, prefix(chain, done, wrong))
                shown.append(Demonstration(prompt, step.text, example.weight))
    return shown
