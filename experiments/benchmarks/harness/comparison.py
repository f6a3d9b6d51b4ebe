"""Our GRPO step beside TRL's: the search for TRL's best settings, and the timing of both."""

import argparse
import math
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from importlib import metadata, util
from typing import Any

import yaml

from apex.core.errors import require
from experiments.benchmarks.harness import ours
from experiments.benchmarks.harness.case import Case, Measurement
from experiments.benchmarks.harness.hardware import describe
from experiments.benchmarks.harness.options import budgets, described, open_case, positive, step_parser
from experiments.benchmarks.harness.processes import OUT_OF_MEMORY, in_turn, isolated
from experiments.benchmarks.harness.summary import summarize, table

Setup = dict[str, Any]
"""Arguments of `peer.measure`."""
_MICRO_BATCHES = {"cpu": (2, 4, 8, 16, 32), "cuda": (32, 64, 128, 256)}
_LIBRARIES = ("torch", "transformers", "trl", "peft", "triton", "liger_kernel")


def measure(
    options: argparse.Namespace, record: Callable[[Mapping[str, Any]], None] = lambda _: None
) -> dict[str, Any]:
    """`record` is given the parts of the result that are known early, so that a failure of TRL need not lose them."""
    require(util.find_spec("trl"), "TRL is not installed; run pip install -c constraints.txt -e '.[dev]'")
    from experiments.benchmarks.harness import peer

    batch, extra = options.questions * options.samples, dict(options.trl_option)
    sizes = options.trl_micro_batch or [n for n in _MICRO_BATCHES[options.device] if batch % n == 0] or [batch]
    require(not any(batch % n for n in sizes), f"--trl-micro-batch must divide the step's {batch} samples")
    peer.check(extra)
    with open_case(options, options.questions) as case:
        machine, our_side = (
            isolated(describe, options.device, options.precision),
            partial(ours.measure, case, budgets(options)),
        )
        figures = partial(summarize, case, matmul_gflops=machine["matmul_gflops"])
        our_steps = isolated(our_side) if options.device == "cuda" else None  # Both would not fit on one GPU.
        if our_steps:
            record({"ours": figures(our_steps)})
        trl_side = partial(peer.measure, our_allocator=options.lend_allocator)
        trial, setups = partial(_trial, trl_side, case), peer.setups(options.device, extra)
        best, trials = search(trial, setups, sizes, options.search_seconds)
        record({"trl": best | {"trials": trials}})
        print(f"timing both, with TRL at {best}", file=sys.stderr)
        trl_side = partial(trl_side, case, **best)
        own, theirs = map(figures, (our_steps, isolated(trl_side)) if our_steps else in_turn(our_side, trl_side))
    return {
        "ratio": theirs["step_seconds"] / own["step_seconds"],
        "case": described(options),
        "hardware": machine,
        "versions": {name: metadata.version(name) for name in _LIBRARIES if util.find_spec(name)},
        "ours": own | budgets(options),
        "trl": theirs | best | {"our_allocator": options.lend_allocator, "trials": trials},
    }


def search(
    trial: Callable[[Setup], float], setups: Sequence[Setup], sizes: Sequence[int], time_limit: float
) -> tuple[Setup, list[Setup]]:
    """Find the settings for which `trial` gives the fewest seconds. Each trial is listed, with those or an `error`.

    The micro-batch grows until one is clearly worse or fails. The other setups are then tried at the best size.
    No trial starts after `time_limit` seconds.
    """
    trials: list[Setup] = []
    timed: list[tuple[float, Setup]] = []
    deadline = time.monotonic() + time_limit

    def seconds(setup: Setup) -> float:
        if time.monotonic() >= deadline:
            trials.append(setup | {"error": "not tried: the search had used its time"})
            return math.inf
        print(f"trying TRL at {setup}", file=sys.stderr)
        try:
            taken = trial(setup)
        except RuntimeError as error:  # Such as a kernel that this GPU lacks. Another setup may still run.
            trials.append(setup | {"error": "out of memory" if isinstance(error, OUT_OF_MEMORY) else repr(error)})
            return math.inf
        timed.append((taken, setup))
        trials.append(setup | {"seconds": taken})
        return taken

    def best() -> Setup:
        return min(timed, key=lambda each: each[0])[1] if timed else {"micro_batch": min(sizes)} | setups[0]

    for size in sorted(sizes) if len(setups) * len(sizes) > 1 else ():
        if seconds({"micro_batch": size} | setups[0]) > 1.1 * min((taken for taken, _ in timed), default=0):
            break
    for setup in setups[1:]:
        seconds({"micro_batch": best()["micro_batch"]} | setup)
    return best(), trials


def _trial(trl_side: Callable[..., Measurement], case: Case, setup: Setup) -> float:
    """The seconds of TRL's second step. On a CPU only the update differs, so the noise of sampling is left out."""
    step = isolated(partial(trl_side, replace(case, questions=case.questions[:2]), **setup)).steps[-1]
    return step["seconds" if case.device == "cuda" else "update"]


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


def parser(description: str | None = None) -> argparse.ArgumentParser:
    options = step_parser(description)
    add = options.add_argument
    add("--trl-micro-batch", type=positive, nargs="+", metavar="N", help="sizes to try; it is timed at the fastest")
    add("--trl-option", type=_option, action="append", default=[], metavar="KEY=VALUE", help="a field of GRPOConfig")
    add("--search-seconds", type=float, default=math.inf, help="after which no trial of TRL's settings starts (never)")
    add("--lend-allocator", action="store_true", help="give TRL our tuning of glibc's allocator too")
    return options
