"""Time the execution of sampled plans, against one step at a time with nothing remembered."""

import argparse
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from apex.agents import execute
from apex.config.compose import amend
from apex.config.schema import validate
from apex.config.targets import factory
from apex.core import Episode
from apex.models.loading import pick_device
from apex.runs.folder import RunFolder
from apex.runs.resources import RunResources
from benchmarks import hardware
from benchmarks.options import positive, run


def measure(options: argparse.Namespace) -> dict[str, Any]:
    folder, size = RunFolder(options.run), options.samples
    config = validate(amend(folder.config(), ["runtime=inline"]))
    examples = next(iter(factory("data", config.data)().load().evals.values()))
    questions = [example.question for example in examples[: options.questions]]
    with ExitStack() as closing:
        parts = RunResources(config, folder, folder, closing)
        plans = parts.planner(options.planner).plan(questions, size, config.rl.temperature)
        execute(parts.environment(), plans[:size])  # Loads the executor.
        serial = parts.environment(batch_size=1, remember=0)
        groups = [plans[start : start + size] for start in range(0, len(plans), size)]
        ways = {
            "one_at_a_time": _timed(lambda: [e for plan in plans for e in execute(serial, [plan])]),
            "group_by_group": _timed(lambda: [e for group in groups for e in execute(parts.environment(), group)]),
            "all_together": _timed(lambda: execute(parts.environment(), plans)),
        }
    slowest, expected = ways["one_at_a_time"]
    return {
        "ratio": slowest / ways["group_by_group"][0],
        "case": {"questions": len(questions), "samples": size, "planner": options.planner},
        "distinct_plans": len({episode.plan for episode in plans if episode.plan}),
        "hardware": hardware.describe(pick_device(config.runtime.device).type),
        "ways": {
            name: {"seconds": seconds, "ratio": slowest / seconds, "other_answers": _differences(episodes, expected)}
            for name, (seconds, episodes) in ways.items()
        },
    }


def _timed(work: Callable[[], list[Episode]]) -> tuple[float, list[Episode]]:
    started = time.perf_counter()
    episodes = work()
    return time.perf_counter() - started, episodes


def _differences(found: Sequence[Episode], expected: Sequence[Episode]) -> int:
    """Episodes that differ in their answer, or in any step's queries, passages or answer."""
    return sum((a.answer, a.steps) != (b.answer, b.steps) for a, b in zip(found, expected, strict=True))


def show(result: dict[str, Any]) -> str:
    return "\n".join(
        f"{name.replace('_', ' '):16}{way['seconds']:8.1f} s{way['ratio']:7.1f} times{way['other_answers']:5} differ"
        for name, way in result["ways"].items()
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, help="a finished `apex train` run")
    parser.add_argument("--questions", type=positive, default=16, help="the first so many of its eval set (16)")
    parser.add_argument("--samples", type=positive, default=8, help="per question (8)")
    parser.add_argument("--planner", choices=("planner", "warm_start"), default="planner")
    run(parser, measure, show)
