"""Time the commands that users wait for, in this checkout and in an earlier commit, one after the other.

`run` is the default run, `smoke` is `experiment=smoke`, and `ask` times `apex ask` to its answer. `busy` is this
checkout's default run while another process keeps one core busy. `ask` and `busy` need `run`.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import Any

from apex.io.storage import write_json
from experiments.benchmarks.harness.hardware import identify

ROOT = Path(__file__).resolve().parents[2]
PARTS = ("smoke", "run", "ask", "busy")
_QUESTION = "Where was the head of state of Lower Millbornia born?"


def timed(tree: Path, *arguments: object, until: str = "") -> float:
    """Return the seconds that a checkout's command takes to end, or to print a line that begins with `until`."""
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    command, started, seen = [sys.executable, "-uP", "-m", "apex", *map(str, arguments)], time.perf_counter(), []
    with subprocess.Popen(command, env=variables | {"PYTHONPATH": str(tree)}, stdout=subprocess.PIPE) as process:
        seen = [time.perf_counter() for line in process.stdout or () if until and line.startswith(until.encode())]
    if process.returncode:
        sys.exit(f"apex {arguments[0]} failed in {tree}")
    return (seen[0] if until else time.perf_counter()) - started


def trained(tree: Path, out: Path, *overrides: str) -> dict[str, Any]:
    """Train into a new folder, and return the times, the steps, the F1 of each row and the folder's size."""
    if out.exists():
        sys.exit(f"{out} exists, so its run would only resume; give another --out")
    seconds = timed(tree, "train", *overrides, f"out={out}")
    stages = json.loads((out / "manifest.json").read_text())["stages"]
    rows = json.loads((out / "results.json").read_text())["sets"]["eval"]["rows"]
    return {
        "seconds": seconds,
        "stage_seconds": {name: entry["seconds"] for name, entry in stages.items()},
        "steps": {name: entry["summary"]["steps"] for name, entry in stages.items() if "steps" in entry["summary"]},
        "f1": {name: row["f1"] for name, row in rows.items()},
        "gigabytes": sum(path.stat().st_size for path in out.rglob("*") if path.is_file()) / 1e9,
    }


@contextmanager
def a_busy_core() -> Iterator[None]:
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as other:
        try:
            yield
        finally:
            other.kill()


def measure(part: str, trees: dict[str, Path], out: Path) -> dict[str, Any]:
    if part == "busy":
        with a_busy_core():
            return {"now": trained(ROOT, out / "busy")}
    if part == "ask":
        turns = [
            {n: timed(t, "ask", out / f"run-{n}", _QUESTION, until="Answer") for n, t in trees.items()}
            for _ in range(3)
        ]
        return {name: {"seconds": median(turn[name] for turn in turns)} for name in trees}
    overrides = ["experiment=smoke"] if part == "smoke" else []
    return {name: trained(tree, out / f"{part}-{name}", *overrides) for name, tree in trees.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commit", help="the commit to compare with")
    parser.add_argument("--out", type=Path, required=True, help="a folder for the runs, and for waiting.json")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    options = parser.parse_args()
    out = options.out.resolve()
    trees, record = {"before": out / "before", "now": ROOT}, out / "waiting.json"
    trees["before"].mkdir(parents=True, exist_ok=True)
    archive = subprocess.run(["git", "archive", "--", options.commit], cwd=ROOT, check=True, stdout=subprocess.PIPE)
    subprocess.run(["tar", "-x", "-C", trees["before"]], input=archive.stdout, check=True)
    subprocess.run([sys.executable, "-m", "compileall", "-q", *(tree / "apex" for tree in trees.values())], check=True)
    found = json.loads(record.read_text()) if record.exists() else {}
    found |= {"before": options.commit, "hardware": identify("cpu") | {"cores": os.cpu_count()}}
    for part in options.parts:
        found[part] = measure(part, trees, out)
        write_json(record, found)
        print(part, *(f"{name} {own['seconds']:.1f} s" for name, own in found[part].items()), sep="   ", flush=True)


if __name__ == "__main__":
    main()
