"""Time each reward scheme in RL steps of a prompted chat planner, whose wordings no scheme has seen before.

The share is of the seconds that the same steps spend on sampling, scoring and the update.
"""

import argparse
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import apex
from apex.config.compose import CONF
from apex.runs.folder import RunFolder
from experiments.benchmarks.harness import hardware
from experiments.benchmarks.harness.options import run
from experiments.benchmarks.harness.phases import CHAT, ONLY_RL, phases
from experiments.benchmarks.harness.processes import isolated


def timed(reward: str, overrides: Sequence[str]) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        out = apex.train(*CHAT, *ONLY_RL, f"reward={reward}", *overrides, out=Path(folder, "run")).path
        seconds, precision = phases(out), str(RunFolder(out).precision())
    share = seconds["time/score"] / (seconds["value"] - seconds["time/execute"])
    return seconds | {"share": share, "precision": precision}


def measure(options: argparse.Namespace) -> dict[str, Any]:
    schemes = {name: isolated(timed, name, options.overrides) for name in options.reward}
    return {"schemes": schemes, "hardware": hardware.describe("cpu", schemes[options.reward[0]]["precision"])}


def show(result: dict[str, Any]) -> str:
    schemes = result["schemes"].items()
    return "\n".join(f"{name:16}{found['time/score']:6.2f} s{found['share']:6.0%}" for name, found in schemes)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="as `apex train` takes them")
    whole = sorted(path.stem for path in CONF.glob("reward/*.yaml") if path.stem not in ("judge", "process"))
    parser.add_argument("--reward", nargs="+", default=whole, help="(all that need no further setting)")
    run(parser, measure, show)
