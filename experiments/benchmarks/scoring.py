"""Time each reward scheme on damaged gold plans, with the embeddings of their steps cached."""

import argparse
import random
import time
from collections.abc import Sequence
from typing import Any

from apex.config.compose import CONF, compose
from apex.config.targets import factory
from apex.core import Episode, Example, Plan, StepResult
from envs.datasets import World
from experiments.benchmarks.harness import hardware
from experiments.benchmarks.harness.options import positive, run
from rewards.graphs import edit_distance

_SAMPLES = 8


def measure(options: argparse.Namespace) -> dict[str, Any]:
    questions = World(train_size=max(2, -(-options.plans // _SAMPLES))).load().train
    examples = [example for example in questions for _ in range(_SAMPLES)][: options.plans]
    episodes, seconds = _episodes(examples, questions), {}
    for name in options.reward:
        reward = factory("reward", compose([f"reward={name}"])["reward"])()
        # Each plan against another question: that embeds every step, and leaves no matching to be remembered.
        reward.score([*examples[_SAMPLES:], *examples[:_SAMPLES]], episodes)
        edit_distance.cache_clear()
        started = time.perf_counter()
        reward.score(examples, episodes)
        seconds[name] = time.perf_counter() - started
    return {"plans": len(episodes), "seconds": seconds, "hardware": hardware.describe("cpu")}


def _episodes(examples: Sequence[Example], questions: Sequence[Example]) -> list[Episode]:
    """Gold plans with a step replaced, and sometimes one added, as if they had been executed."""
    draw, episodes = random.Random(0), []
    pool = [step for question in questions if question.plan for step in question.plan.steps]
    for example in examples:
        steps = list(example.plan.steps if example.plan else ())
        steps[draw.randrange(len(steps))] = draw.choice(pool)
        steps += draw.choices(pool, k=draw.randrange(2))
        results = tuple(StepResult(n, step, draw.choice(example.steps).answer, ()) for n, step in enumerate(steps, 1))
        episodes.append(Episode(example.question, Plan(tuple(steps)), steps=results, answer=results[-1].answer))
    return episodes


def show(result: dict[str, Any]) -> str:
    return "\n".join(
        f"{name:12}{time:6.2f} s for {result['plans']:,} plans" for name, time in result["seconds"].items()
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plans", type=positive, default=1280, help="(1280)")
    whole = sorted(path.stem for path in CONF.glob("reward/*.yaml") if path.stem not in ("judge", "process"))
    parser.add_argument("--reward", nargs="+", default=whole, help="(all that need no further setting)")
    run(parser, measure, show)
