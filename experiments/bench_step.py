"""Time our GRPO step and TRL's in turn, on the same model, prompts, precision, reward and loss."""

import argparse
import math
import sys
from dataclasses import replace
from importlib import metadata, util
from typing import Any

import yaml

from apex.core.errors import require
from benchmarks import hardware, ours
from benchmarks.case import Case
from benchmarks.options import budgets, described, open_case, positive, run, step_parser
from benchmarks.summary import summarize, table

_MICRO_BATCHES = {"cpu": (4, 8, 16, 32), "cuda": (32, 64, 128, 256)}
_PADDINGS: dict[str, list[dict[str, Any]]] = {"cpu": [{}], "cuda": [{}, {"pad_to_multiple_of": 8}]}
"""On some GPUs TRL pads prompts and replies to 128 each by default, which short ones pay dearly for."""


def measure(options: argparse.Namespace) -> dict[str, Any]:
    require(util.find_spec("trl"), "TRL is not installed; run pip install -c constraints.txt -e '.[dev]'")
    from benchmarks import peer

    batch, extra = options.questions * options.samples, dict(options.trl_option)
    sizes = options.trl_micro_batch or [n for n in _MICRO_BATCHES[options.device] if batch % n == 0] or [batch]
    require(not any(batch % n for n in sizes), f"--trl-micro-batch must divide the step's {batch} samples")
    peer.check(extra)
    allocator = not options.trl_default_allocator
    with open_case(options, options.questions) as case:
        machine = hardware.isolated(hardware.describe, options.device)
        print("timing our step", file=sys.stderr)
        own = summarize(case, hardware.isolated(ours.measure, case, budgets(options)), machine["matmul_gflops"])
        setups = [(size, padding | extra, allocator) for size in sizes for padding in _PADDINGS[options.device]]
        trials = [(_trial(case, setup), setup) for setup in setups] if len(setups) > 1 else []
        best = min(trials, key=lambda trial: trial[0] or math.inf)[1] if trials else setups[0]
        print(f"timing TRL's step, in micro-batches of {best[0]}", file=sys.stderr)
        theirs = summarize(case, hardware.isolated(peer.measure, case, *best), machine["matmul_gflops"])
    tried = [{"micro_batch": size, "options": given, "seconds": seconds} for seconds, (size, given, _) in trials]
    return {
        "ratio": theirs["step_seconds"] / own["step_seconds"],
        "case": described(options),
        "hardware": machine,
        "versions": {name: metadata.version(name) for name in ("torch", "transformers", "trl")},
        "ours": own | budgets(options),
        "trl": theirs | {"micro_batch": best[0], "options": best[1], "our_allocator": allocator, "trials": tried},
    }


def _trial(case: Case, setup: tuple[int, dict[str, Any], bool]) -> float | None:
    """TRL's time under these settings, or None if they do not fit.

    On a CPU only the update differs, so the noise of sampling is left out. A GPU's first step is mostly start-up.
    """
    from benchmarks import peer

    print(f"trying TRL in micro-batches of {setup[0]}", file=sys.stderr)
    cuda = case.device == "cuda"
    try:
        measured = hardware.isolated(peer.measure, replace(case, questions=case.questions[: 1 + cuda]), *setup)
    except hardware.OUT_OF_MEMORY:
        return None
    return measured.steps[-1]["seconds" if cuda else "update"]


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
    parser.add_argument(
        "--trl-default-allocator", action="store_true", help="do not lend TRL our setting of glibc's allocator"
    )
    run(parser, measure, show)
