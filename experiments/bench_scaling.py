"""Time our GRPO step, and the same step with many times the questions, under the same token budgets."""

import argparse
from dataclasses import replace
from functools import partial
from typing import Any

from benchmarks import ours
from benchmarks.hardware import describe
from benchmarks.options import budgets, described, open_case, positive, run, step_parser
from benchmarks.processes import in_turn, isolated
from benchmarks.summary import summarize, table


def measure(options: argparse.Namespace) -> dict[str, Any]:
    with open_case(options, options.questions * options.factor) as large:
        small = replace(large, questions=tuple(step[: options.questions] for step in large.questions))
        large = replace(large, questions=(small.questions[0], *large.questions[1:]))  # A short warm-up will do.
        machine = isolated(describe, options.device)
        first, second = (partial(ours.measure, case, budgets(options)) for case in (small, large))
        steps = (isolated(first), isolated(second)) if options.device == "cuda" else in_turn(first, second)
        sides = {
            name: summarize(small, side, machine["matmul_gflops"])
            for name, side in zip(("small", "large"), steps, strict=True)
        }
    return {
        "ratio": sides["large"]["step_seconds"] / sides["small"]["step_seconds"],
        "case": described(options) | budgets(options) | {"factor": options.factor},
        "hardware": machine,
        **sides,
    }


def show(result: dict[str, Any]) -> str:
    questions, factor = result["case"]["questions"], result["case"]["factor"]
    columns = {f"{questions} questions": result["small"], f"{factor} times that": result["large"]}
    return f"{table(columns)}\n{factor} times the questions take {result['ratio']:.2f} times as long."


if __name__ == "__main__":
    parser = step_parser(__doc__)
    parser.add_argument("--factor", type=positive, default=10, help="(10)")
    run(parser, measure, show)
