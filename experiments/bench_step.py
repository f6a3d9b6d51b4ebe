"""Time our GRPO step and TRL's in turn, on the same model, prompts, precision, reward and loss."""

import argparse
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

_MICRO_BATCHES = {"cpu": (2, 4, 8, 16, 32), "cuda": (32, 64, 128, 256)}
_PADDINGS: dict[str, list[dict[str, Any]]] = {"cpu": [{}], "cuda": [{}, {"pad_to_multiple_of": 8}]}
"""On some GPUs TRL pads prompts and replies to 128 each by default, which short ones pay dearly for."""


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
        setups = [{"micro_batch": sizes[0], "options": padding | extra} for padding in _PADDINGS[options.device]]
        trl_side = partial(peer.measure, our_allocator=options.lend_allocator)
        trials = [t for s in setups for t in _trials(trl_side, case, s, sizes)] if len(setups) * len(sizes) > 1 else []
        best = min(trials, key=lambda trial: trial[0])[1] if trials else setups[0]
        print(f"timing both, with TRL at {best}", file=sys.stderr)
        trl_side = partial(trl_side, case, **best)
        steps = (our_steps, isolated(trl_side)) if our_steps else in_turn(our_side, trl_side)
        own, theirs = (summarize(case, side, machine["matmul_gflops"]) for side in steps)
    tried = [setup | {"seconds": seconds} for seconds, setup in trials]
    return {
        "ratio": theirs["step_seconds"] / own["step_seconds"],
        "case": described(options),
        "hardware": machine,
        "versions": {name: metadata.version(name) for name in ("torch", "transformers", "trl")},
        "ours": own | budgets(options),
        "trl": theirs | best | {"our_allocator": options.lend_allocator, "trials": tried},
    }


def _trials(
    trl_side: Callable[..., Measurement], case: Case, setup: dict[str, Any], sizes: Sequence[int]
) -> list[tuple[float, dict[str, Any]]]:
    """TRL's second step at rising micro-batch sizes, until one is clearly worse or does not fit.

    On a CPU only the update differs between them, so the noise of sampling is left out.
    """
    found: list[tuple[float, dict[str, Any]]] = []
    for size in sorted(sizes):
        tried = setup | {"micro_batch": size}
        print(f"trying TRL at {tried}", file=sys.stderr)
        try:
            step = isolated(partial(trl_side, replace(case, questions=case.questions[:2]), **tried)).steps[-1]
        except OUT_OF_MEMORY:
            break
        found.append((step["seconds" if case.device == "cuda" else "update"], tried))
        if found[-1][0] > 1.1 * min(seconds for seconds, _ in found):
            break
    return found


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
