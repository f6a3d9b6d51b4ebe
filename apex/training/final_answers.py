"""The executor's training data for the final answer: plans as they really ran, with the gold answer as the target."""

from collections.abc import Sequence
from dataclasses import replace

from apex.agents.composing import final_prompts, settled_answer
from apex.agents.search import ExecutorSettings
from apex.core import Example, Passage, Retriever, State, Vocabulary
from apex.core.evidence import is_yes_or_no, mentions
from apex.core.solving import final_task
from apex.training.sft import Demonstration


def final_demonstrations(
    examples: Sequence[Example],
    states: Sequence[State],
    retriever: Retriever,
    vocabulary: Vocabulary,
    settings: ExecutorSettings,
) -> list[list[Demonstration]]:
    """Return each question's SFT examples: one with what its steps found, and one with its own search alone.

    The target never depends on whether the plan was good. A prompt that does not hold the answer is left out, since it
    would teach the model to make things up.
    """
    tasks = [(i, task) for i, task in enumerate(map(final_task, states)) if settled_answer(task, settings) is None]
    tasks += [(i, final_task(replace(state, steps=()))) for i, state in enumerate(states)]
    found: list[list[Demonstration]] = [[] for _ in examples]
    for (i, _), final in zip(tasks, final_prompts([t for _, t in tasks], retriever, vocabulary, settings), strict=True):
        shown = [a for a in examples[i].answers if is_yes_or_no(a) or mentions(Passage("", "", final.prompt), a)]
        found[i] += [Demonstration(final.prompt, answer, examples[i].weight) for answer in shown[:1]]
    return found
