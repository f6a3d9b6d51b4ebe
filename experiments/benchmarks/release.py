"""Time the same work in this checkout and in an earlier commit, one after the other, under default settings.

chat      an RL step of `planner=few_shot` with 8 questions by 8 samples, on plan-level rewards
planning  300 greedy plans with that prompt
disk      the gigabytes that a comparison of two toy runs of that chat model leaves
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from apex.config.overrides import quote
from experiments.benchmarks.harness import hardware
from experiments.benchmarks.harness.options import run
from experiments.benchmarks.harness.phases import CHAT, ONLY_RL, phases

ROOT = Path(__file__).resolve().parents[2]
_TOY = ("experiment=smoke", "planner=chat", "executor=chat", "algorithm=grpo", "reward=apex,plan_only")
_TOY_SIZES = ("data.train_size=16", "data.eval_size=2", "planner.max_new_tokens=16", "executor.max_new_tokens=4")
_PLANNING = """
import random, sys, time
from apex.agents import Planner
from apex.config.compose import compose
from apex.config.schema import validate
from apex.models import LanguageModel, TorchEngine
from envs.datasets import Files

settings = validate(compose(["planner=few_shot"])).planner
planner = Planner(TorchEngine(LanguageModel.load(settings.model, "cpu", True, sys.argv[1])), settings)
questions = random.Random(0).sample([e.question for file in sys.argv[2:] for e in Files().read(file).examples], 302)
planner.plan(questions[:2])
started = time.perf_counter()
planner.plan(questions[2:])
print(time.perf_counter() - started)
"""
Python = Callable[..., str]


def chat(python: Python, out: Path, options: argparse.Namespace) -> dict[str, float]:
    data = [f"data.train=[{','.join(map(quote, options.files))}]", f"data.eval={quote(options.files[0])}"]
    overrides = [*CHAT, *ONLY_RL, *data, f"runtime.precision={options.precision}", f"out={out}"]
    python("-c", "import apex, sys; apex.train(*sys.argv[1:])", *overrides)
    return phases(out)


def planning(python: Python, out: Path, options: argparse.Namespace) -> dict[str, float]:
    return {"value": float(python("-c", _PLANNING, options.precision, *options.files))}


def disk(python: Python, out: Path, options: argparse.Namespace) -> dict[str, float]:
    python("-m", "apex", "compare", *_TOY, *_TOY_SIZES, "runtime=inline", "evaluation.blame=false", f"out={out}")
    sizes = {path.stat().st_ino: path.stat().st_size for path in out.rglob("*") if path.is_file()}
    return {"value": sum(sizes.values()) / 1e9}


PARTS = {part.__name__: part for part in (chat, planning, disk)}


def measure(options: argparse.Namespace) -> dict[str, Any]:
    found: dict[str, Any] = {}
    with tempfile.TemporaryDirectory() as folder:
        (before := Path(folder, "before")).mkdir()
        archive = subprocess.run(["git", "archive", "--", options.commit], cwd=ROOT, check=True, stdout=subprocess.PIPE)
        subprocess.run(["tar", "-x", "-C", before], input=archive.stdout, check=True)
        for part in options.parts:
            for name, tree in (("before", before), ("now", ROOT)):

                def python(*arguments: str, tree: Path = tree) -> str:
                    variables = os.environ | {"PYTHONPATH": str(tree)}
                    return subprocess.check_output([sys.executable, "-P", *arguments], env=variables, text=True)

                with tempfile.TemporaryDirectory() as out:
                    found.setdefault(part, {})[name] = PARTS[part](python, Path(out, "run"), options)
                print(part, name, json.dumps(found[part][name]), file=sys.stderr)
    return {"before": options.commit, "parts": found, "hardware": hardware.describe("cpu", options.precision)}


def show(result: dict[str, Any]) -> str:
    pairs = {part: (sides["before"]["value"], sides["now"]["value"]) for part, sides in result["parts"].items()}
    return "\n".join(f"{part:10}{old:8.2f}{new:8.2f}{old / new:6.1f} times" for part, (old, new) in pairs.items())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("commit", help="the commit to compare with")
    parser.add_argument("files", nargs="+", metavar="FILE", help="questions with gold plans and passages")
    parser.add_argument("--precision", choices=("float32", "bfloat16"), default="float32")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    run(parser, measure, show)
