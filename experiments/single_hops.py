"""Write the distinct gold steps of a file's questions as single-hop questions, with their passages."""

import argparse
from pathlib import Path

from apex.core import Example, InputError
from apex.core.storage import write_jsonl
from apex.training.trajectories import gold_facts
from envs.datasets import Files
from envs.datasets.layouts.musique import as_row


def single_hops(source: str) -> list[Example]:
    steps = {
        fact: step.evidence
        for example in Files().read(source).examples
        for fact, step in zip(gold_facts(example), example.steps, strict=True)
        if step.evidence and step.answer
    }
    return [
        Example(f"step-{number}", fact.question, (fact.answer,), supports=evidence, passages=evidence)
        for number, (fact, evidence) in enumerate(steps.items(), 1)
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("questions")
    parser.add_argument("out", type=Path)
    options = parser.parse_args()
    try:
        write_jsonl(options.out, map(as_row, single_hops(options.questions)))
    except InputError as error:
        parser.exit(2, f"error: {error}\n")
