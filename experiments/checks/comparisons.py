"""Count the gold comparison steps that the executor's rule answers, and those that it answers rightly."""

import argparse
from typing import Any

from apex.agents.comparing import compare
from apex.core import exact_match
from apex.core.errors import require
from apex.training.trajectories import gold_facts
from envs.datasets import Files
from experiments.benchmarks.harness.options import run


def measure(options: argparse.Namespace) -> dict[str, Any]:
    comparisons, answered, wrong = 0, 0, []
    for example in (e for file in options.files for e in Files().read(file).examples if e.plan and e.steps):
        assert example.plan
        facts = gold_facts(example)
        for position, (fact, parents) in enumerate(zip(facts, example.plan.parents, strict=True)):
            if len(parents) < 2 or example.steps[position].evidence:
                continue
            comparisons += 1
            answer = compare(fact.question, [earlier.answer for earlier in facts[:position]])
            answered += answer is not None
            if answer is not None and not exact_match(answer, [fact.answer], example.scoring):
                wrong.append({"step": fact.question, "rule": answer, "gold": fact.answer})
    require(comparisons, "no gold step compares earlier answers; give files of 2WikiMultihopQA")
    return {"comparisons": comparisons, "answered": answered, "wrong": wrong}


def show(result: dict[str, Any]) -> str:
    total, answered, wrong = result["comparisons"], result["answered"], result["wrong"]
    lines = [f"{each['step']}  rule: {each['rule']}; gold: {each['gold']}" for each in wrong]
    return "\n".join([*lines, f"The rule answers {answered} of {total}, and is right on {answered - len(wrong)}."])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", metavar="FILE", help="questions with gold plans and sub-answers")
    run(parser, measure, show)
