"""Do each fault to real runs of a tiny model, and print what came of it as JSON.

  python -m experiments.checks.faults FOLDER [SCENARIO ...]

It needs Linux, root to mount small file systems, and strace. Each scenario's result is kept in FOLDER, so it resumes.
"""

import argparse
import json
import shutil
import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from apex.io.storage import json_text, write_json
from envs.datasets import World
from experiments.benchmarks.harness.models import save_random
from experiments.checks.faults import scenarios

_PLUGIN = "from envs.retrieval import BM25\n\n\nclass Mine(BM25):\n    pass\n"


def recipe(model: Path) -> list[str]:
    return [
        *("experiment=smoke", f"planner.model={model}", f"executor.model={model}", "executor.max_new_tokens=6"),
        *("planner.sft.epochs=12", "planner.sft.share=1", "planner.sft.batch_size=8", "planner.max_new_tokens=60"),
        *("planner.sft.optimizer.learning_rate=1e-2", "rl.temperature=0.7", "rl.execute_share=1"),
        *("reward=no_gold_plans", "evaluation.plan_metrics.plan_f1=null"),
    ]


def full_disk(model: Path, folder: Path) -> dict[str, Any]:
    (disk := folder / "disk").mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=32m", "tmpfs", disk], check=True)
    try:
        return scenarios.full_disk([*recipe(model), "rl.steps=20"], folder)
    finally:
        subprocess.run(["umount", disk], check=True)


def lost_workers(model: Path, folder: Path) -> dict[str, Any]:
    """The starting model and a plug-in are on a file system that only the command's process has."""
    (own := folder / "own").mkdir()
    (folder / "mine.py").write_text(_PLUGIN)
    script = 'mount -t tmpfs tmpfs "$1" && cp -r "$2" "$1/model" && mv "$1/../mine.py" "$1" && shift 2 && exec "$@"'
    wrapper = ["unshare", "--mount", "sh", "-c", script, "sh", str(own), str(model)]
    overrides = [*recipe(own / "model"), f"retriever._target_='{own}/mine.py:Mine'"]
    return scenarios.lost_workers(overrides, folder, wrapper)


SCENARIOS: dict[str, Callable[[Path, Path], dict[str, Any]]] = {
    "traced": lambda model, folder: scenarios.traced(
        [*recipe(model), "runtime.train_workers=2", "controller=ppo", "controller.iterations=1"], folder
    ),
    "lost_workers": lost_workers,
    "full_disk": full_disk,
    "long_run": lambda model, folder: scenarios.long_run(recipe(model), folder),
    "driver_kills": lambda model, folder: scenarios.driver_kills(recipe(model), folder),
}


def check(folder: Path, names: Sequence[str]) -> dict[str, Any]:
    if not (model := folder / "model").exists():
        save_random("tiny", [f"{e.question} {e.plan}" for e in World(48, 4, 8).load().train], model)
    for name in names:
        if not (folder / f"{name}.json").exists():
            shutil.rmtree(folder / name, ignore_errors=True)
            (folder / name).mkdir()
            write_json(folder / f"{name}.json", SCENARIOS[name](model, folder / name))
    return {name: json.loads((folder / f"{name}.json").read_text()) for name in names}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", metavar="SCENARIO", help=", ".join(SCENARIOS))
    options = parser.parse_args()
    if unknown := set(options.names) - set(SCENARIOS):
        parser.error(f"no scenario {min(unknown)}; choose from {', '.join(SCENARIOS)}")
    print(json_text(check(options.folder.absolute(), options.names or list(SCENARIOS))), end="")
