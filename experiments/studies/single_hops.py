"""Takes the distinct gold steps of a file's questions as single-hop questions, with their passages."""

from dataclasses import replace

from apex.core import Example, Fact
from apex.training.trajectories import gold_facts
from envs.datasets import Files


def single_hops(source: str, first_only: bool = False) -> list[Example]:
    """Each brings its question's passages, distractors too, and a last step has its question's aliases."""
    hops: dict[Fact, Example] = {}
    for example in Files().read(source).examples:
        steps = list(zip(gold_facts(example), example.steps, strict=True))
        for fact, step in steps[:1] if first_only else steps:
            if step.evidence and step.answer and fact not in hops:
                answers = example.answers if fact.answer in example.answers else (fact.answer,)
                hop = Example(f"step-{len(hops) + 1}", fact.question, answers, supports=step.evidence)
                hops[fact] = replace(hop, passages=example.passages)
    return list(hops.values())
