"""Time our GRPO step and TRL's in turn, on the same model, prompts, precision, reward and loss."""

import argparse
import math
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from importlib import metadata, util
from typing import Any

import yaml

from apex.core.errors import require
from benchmarks import ours
from benchmarks.case import Case, Measurement
from benchmarks.hardware import describe
from benchmarks.options import budgets, described, open_case, positive, run, step_parser
from benchmarks.processes import OUT_OF_MEMORY, in_turn, isolated
from benchmarks.summary import summarize, table

Setup = dict[str, Any]
"""Arguments of `peer.measure`."""
_MICRO_BATCHES = {"cpu": (2, 4, 8, 16, 32), "cuda": (32, 64, 128, 256)}
_LIBRARIES = ("torch", "transformers", "trl", "peft", "triton", "liger_kernel")


def measure(options: argparse.Namespace) -> dict[str, Any]:
    require(util.find_spec("trl"), "TRL is not installed; run pip install -c constraints.txt -e '.[dev]'")
    from benchmarks import peer

    batch, extra = options.questions * options.samples, dict(options.trl_option)
    sizes = options.trl_micro_batch or [n for n in _MICRO_BATCHES[options.device] if batch % n == 0] or [batch]
    require(not any(batch % n for n in sizes), f"--trl-micro-batch must divide the step's {batch} samples")
    peer.check(extra)
    with open_case(options, options.questions) as case:
        machine, our_side = isolated(describe, options.device), partial(ours.measure, case, budgets(options))
        our_steps = isolated(our_side) if options.device == "cuda" else None  # Both would not fit on one GPU.
        trl_side = partial(peer.measure, our_allocator=options.lend_allocator)
        best, trials = _search(trl_side, case, peer.setups(options.device, extra), sizes)
        print(f"timing both, with TRL at {best}", file=sys.stderr)
        trl_side = partial(trl_side, case, **best)
        steps = (our_steps, isolated(trl_side)) if our_steps else in_turn(our_side, trl_side)
        own, theirs = (summarize(case, side, machine["matmul_gflops"]) for side in steps)
    return {
        "ratio": theirs["step_seconds"] / own["step_seconds"],
        "case": described(options),
        "hardware": machine,
        "versions": {name: metadata.version(name) for name in _LIBRARIES if util.find_spec(name)},
        "ours": own | budgets(options),
        "trl": theirs | best | {"our_allocator": options.lend_allocator, "trials": trials},
    }


def _search(
    trl_side: Callable[..., Measurement], case: Case, setups: Sequence[Setup], sizes: Sequence[int]
) -> tuple[Setup, list[Setup]]:
    """TRL's fastest settings, and each trial with the seconds of its second step.

    The micro-batch grows until one is clearly worse or does not fit. The other setups are then tried at the best size.
    On a CPU only the update differs between trials, so the noise of sampling is left out.
    """
    trials: list[tuple[float, Setup]] = []

    def seconds(setup: Setup) -> float:
        print(f"trying TRL at {setup}", file=sys.stderr)
        try:
            step = isolated(partial(trl_side, replace(case, questions=case.questions[:2]), **setup)).steps[-1]
        except OUT_OF_MEMORY:
            return math.inf
        trials.append((step["seconds" if case.device == "cuda" else "update"], setup))
        return trials[-1][0]

    def best() -> Setup:
        return min(trials, key=lambda trial: trial[0])[1] if trials else {"micro_batch": min(sizes)} | setups[0]

    for size in sorted(sizes) if len(setups) * len(sizes) > 1 else ():
        if seconds({"micro_batch": size} | setups[0]) > 1.1 * min((taken for taken, _ in trials), default=0):
            break
    for setup in setups[1:]:
        seconds({"micro_batch": best()["micro_batch"]} | setup)
    return best(), [setup | {"seconds": taken} for taken, setup in trials]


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
    parser.add_argument("--lend-allocator", action="store_true", help="give TRL our tuning of glibc's allocator too")
    run(parser, measure, show)
