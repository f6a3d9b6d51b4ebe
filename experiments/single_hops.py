"""Write the distinct gold steps of a file's questions as single-hop questions, with their passages."""

import argparse
from dataclasses import replace
from pathlib import Path

from apex.core import Example, Fact, InputError
from apex.io.storage import write_jsonl
from apex.training.trajectories import gold_facts
from envs.datasets import Files
from envs.datasets.layouts.musique import musique_row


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


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("questions")
    parser.add_argument("out", type=Path)
    options = parser.parse_args()
    try:
        write_jsonl(options.out, map(musique_row, single_hops(options.questions)))
    except InputError as error:
        parser.exit(2, f"error: {error}\n")
