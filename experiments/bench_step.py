"""Time our GRPO step and TRL's in turn, on the same model, prompts, precision, reward and loss."""

import argparse
import sys
from dataclasses import replace
from importlib import metadata, util
from typing import Any

import torch
import yaml

from apex.core.errors import require
from benchmarks import hardware, ours
from benchmarks.case import Case
from benchmarks.options import budgets, described, open_case, positive, run, step_parser
from benchmarks.summary import summarize, table

_MICRO_BATCHES = {"cpu": (4, 8, 16, 32), "cuda": (32, 64, 128, 256)}


def measure(options: argparse.Namespace) -> dict[str, Any]:
    require(util.find_spec("trl"), "TRL is not installed; run pip install -c constraints.txt -e '.[dev]'")
    from benchmarks import peer

    batch, extra = options.questions * options.samples, dict(options.trl_option)
    sizes = options.trl_micro_batch or [n for n in _MICRO_BATCHES[options.device] if batch % n == 0] or [batch]
    require(not any(batch % n for n in sizes), f"--trl-micro-batch must divide the step's {batch} samples")
    peer.check(extra)
    with open_case(options, options.questions) as case:
        machine = hardware.isolated(hardware.describe, options.device)
        trials = {n: _trial(case, n, extra) for n in sizes} if len(sizes) > 1 else {}
        best = min(sizes, key=lambda n: trials.get(n) or float("inf"))
        print("timing our step", file=sys.stderr)
        own = summarize(case, hardware.isolated(ours.measure, case, budgets(options)), machine["matmul_gflops"])
        print(f"timing TRL's step, in micro-batches of {best}", file=sys.stderr)
        theirs = summarize(case, hardware.isolated(peer.measure, case, best, extra), machine["matmul_gflops"])
    return {
        "ratio": theirs["step_seconds"] / own["step_seconds"],
        "case": described(options),
        "hardware": machine,
        "versions": {name: metadata.version(name) for name in ("torch", "transformers", "trl")},
        "ours": own | budgets(options),
        "trl": theirs | {"micro_batch": best, "options": extra, "update_seconds_by_micro_batch": trials},
    }


def _trial(case: Case, micro_batch: int, extra: dict[str, Any]) -> float | None:
    """TRL's update time at this size, or None if it does not fit. A GPU's first step is mostly start-up."""
    from benchmarks import peer

    print(f"trying TRL in micro-batches of {micro_batch}", file=sys.stderr)
    short = replace(case, questions=case.questions[: 2 if case.device == "cuda" else 1])
    try:
        return hardware.isolated(peer.measure, short, micro_batch, extra).steps[-1]["update"]
    except (torch.OutOfMemoryError, hardware.Killed):
        return None


def show(result: dict[str, Any]) -> str:
    machine, size = result["hardware"], result["trl"]["micro_batch"]
    return (
        f"{machine['name']}, {machine['precision']}, {machine['matmul_gflops']:,.0f} GFLOP/s\n"
        + table({"ours": result["ours"], "TRL": result["trl"]})
        + f"\nOur step is {result['ratio']:.2f} times as fast as TRL's, which ran in micro-batches of {size}."
    )


def _option(text: str) -> tuple[str, Any]:
    key, _, value = text.partition("=")
    try:
        return key, yaml.safe_load(value)
    except yaml.YAMLError as error:
        raise argparse.ArgumentTypeError(f"{text!r}: write KEY=VALUE, with the value in YAML") from error


if __name__ == "__main__":
    parser = step_parser(__doc__)
    parser.add_argument(
        "--trl-micro-batch", type=positive, nargs="+", metavar="N", help="sizes to try; it is timed at the fastest"
    )
    parser.add_argument(
        "--trl-option", type=_option, action="append", default=[], metavar="KEY=VALUE", help="a field of GRPOConfig"
    )
    run(parser, measure, show)
