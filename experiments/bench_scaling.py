"""Time our GRPO step, and the same step with many times the questions, under the same token budgets."""

import argparse
from dataclasses import replace
from typing import Any

from benchmarks import hardware, ours
from benchmarks.options import budgets, described, open_case, positive, run, step_parser
from benchmarks.summary import summarize, table


def measure(options: argparse.Namespace) -> dict[str, Any]:
    with open_case(options, options.questions * options.factor) as large:
        small = replace(large, questions=tuple(step[: options.questions] for step in large.questions))
        large = replace(large, questions=(small.questions[0], *large.questions[1:]))  # A short warm-up will do.
        machine = hardware.isolated(hardware.describe, options.device)
        sides = {
            name: summarize(case, hardware.isolated(ours.measure, case, budgets(options)), machine["matmul_gflops"])
            for name, case in (("small", small), ("large", large))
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
