"""Count the comparisons that the executor's rule answers from their gold steps, and those that it answers rightly."""

import argparse
from typing import Any

from apex.agents.look_ups import compare_look_ups
from apex.core import exact_match
from apex.core.errors import require
from apex.training.trajectories import gold_facts
from envs.datasets import Files
from experiments.benchmarks.harness.options import run


def measure(options: argparse.Namespace) -> dict[str, Any]:
    comparisons, answered, wrong = 0, 0, []
    for example in (e for file in options.files for e in Files().read(file).examples if e.plan and e.steps):
        if example.plan and len(example.plan.ends) > 1:
            comparisons += 1
            answer = compare_look_ups(example.question, facts := gold_facts(example))
            answered += answer is not None
            if answer is not None and not exact_match(answer, example.answers, example.scoring):
                found = ", ".join(fact.answer for fact in facts)
                wrong.append({"question": example.question, "found": found, "rule": answer})
    require(comparisons, "no gold plan ends in several answers; give files of 2WikiMultihopQA")
    return {"comparisons": comparisons, "answered": answered, "wrong": wrong}


def show(result: dict[str, Any]) -> str:
    total, answered, wrong = result["comparisons"], result["answered"], result["wrong"]
    lines = [f"{each['question']}  found: {each['found']}; rule: {each['rule']}" for each in wrong]
    return "\n".join([*lines, f"The rule answers {answered} of {total}, and is right on {answered - len(wrong)}."])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", metavar="FILE", help="questions with gold plans and sub-answers")
    run(parser, measure, show)
