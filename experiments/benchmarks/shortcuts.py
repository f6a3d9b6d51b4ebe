"""Time an RL step of a finished run's recipe with each shortcut turned off in turn.

The step samples plans from the run's warm start, runs them and updates on them. A plan's reward is drawn from its
answer, so plans with one answer tie.
"""

import argparse
import ctypes
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from random import Random
from statistics import fmean, median
from typing import Any
from unittest.mock import patch

from apex.agents import Planner, execute
from apex.config.compose import amend
from apex.config.schema import validate
from apex.config.targets import factory
from apex.io.storage import read_jsonl
from apex.methods.search_r1.agent import SearchR1, TranscriptPolicy
from apex.models import LanguageModel, TorchEngine
from apex.models.decoding import PlainDecoder
from apex.models.fast import cpu_kernels, packed
from apex.models.logprobs import PlainScorer
from apex.models.sampling import sample_in_lockstep
from apex.rl.records import Batch
from apex.rl.update import PolicyUpdate
from apex.runs.folder import RunFolder
from apex.runs.resources import RunResources
from apex.training import clipped_loss
from experiments.benchmarks.harness import hardware
from experiments.benchmarks.harness.options import positive, run


@contextmanager
def _returning_memory() -> Iterator[None]:
    libc = ctypes.CDLL(None)
    libc.mallopt(cpu_kernels._M_MMAP_MAX, 65536)
    libc.mallopt(cpu_kernels._M_TRIM_THRESHOLD, 2**26)
    libc.malloc_trim(0)
    yield
    cpu_kernels.keep_freed_memory()


def _off(name: str, plain: Any) -> Callable[[], AbstractContextManager[Any]]:
    return partial(patch, name, plain)


_ENGINE, _FAST = "apex.models.torch_engine", "apex.models.fast"
WITHOUT: dict[str, Callable[[], AbstractContextManager[Any]]] = {
    "paged cache": _off(f"{_ENGINE}.best_decoder", lambda model: PlainDecoder),
    "forking rows": _off(f"{_ENGINE}.sample_forking", sample_in_lockstep),
    "blocked weights": _off(f"{_FAST}.cpu_kernels._FEW_ROWS", 0),
    "oneDNN": _off(f"{_FAST}.cpu_kernels._HAS_ONEDNN", False),
    "packed encoder": _off(f"{_FAST}.packed._encode_packed", packed._encode_padded),
    "attending to states": _off(f"{_FAST}.paged_decoder.reads_states", lambda *_: False),
    "prefix tree in the update": _off("apex.rl.update.best_scorer", lambda model: PlainScorer()),
    "merging and skipping samples": lambda: patch.object(clipped_loss, "linear_in_advantage", False),
    "keeping freed memory": _returning_memory,
}


def measure(options: argparse.Namespace) -> dict[str, Any]:
    folder = RunFolder(options.run)
    config = validate(amend(folder.config(), ["runtime=inline"]))
    rl, lines = config.rl, read_jsonl(min(folder.rollouts.glob("step-*")))
    questions = list(dict.fromkeys(line["question"] for line in lines))[: options.questions]
    settings = replace(rl, optimizer=replace(rl.optimizer, learning_rate=1e-30))  # So every step does the same work.
    with ExitStack() as closing:
        resources = RunResources(config, folder, folder, closing)
        model = LanguageModel.load(str(resources.trained("warm_start")))
        model.tune(rl.tuning)
        agent, engine = factory("method.agent", config.method.agent)(), TorchEngine(model)
        whole = isinstance(agent, SearchR1)
        planner = TranscriptPolicy(engine, agent, resources.retriever()) if whole else Planner(engine, config.planner)

        def seconds(asked: list[str]) -> float:
            update = PolicyUpdate(model, settings)
            update.optimizer.state()
            started = time.perf_counter()
            plans = planner.plan(asked, rl.samples, rl.temperature)
            plans = plans if whole else execute(resources.environment(), plans, fall_back=False, compose=rl.compose)
            groups = [[Random(e.answer).random() for e in plans if e.question == question] for question in asked]
            advantages = [round(reward - fmean(group), 9) for group in groups for reward in group]
            by_turn = [own for episode, own in zip(plans, advantages, strict=True) for _ in episode.turns]
            turns = [turn for episode in plans for turn in episode.turns]
            update(Batch(1, turns, by_turn, planner.max_new_tokens, rl.temperature))
            return time.perf_counter() - started

        seconds(questions[:1])
        usual, without = [seconds(questions)], {}
        for number, name in enumerate(options.only, 1):
            with WITHOUT[name]():
                without[name] = seconds(questions)
            usual += [seconds(questions)] if number % 4 == 0 or number == len(options.only) else []
    return {
        "case": {"recipe": config.name, "questions": len(questions), "samples": rl.samples},
        "seconds": usual,
        "slower_without": {name: taken / median(usual) - 1 for name, taken in without.items()},
        "hardware": hardware.describe("cpu"),
    }


def show(result: dict[str, Any]) -> str:
    lines = (f"without {name:32}{share:+7.0%}" for name, share in result["slower_without"].items())
    return "\n".join([f"with all: {', '.join(f'{taken:.1f}' for taken in result['seconds'])} s", *lines])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, help="a finished `apex train` run")
    parser.add_argument("--questions", type=positive, default=20, help="of the run's first step of RL, at most (20)")
    parser.add_argument("--only", nargs="+", choices=WITHOUT, default=list(WITHOUT), metavar="SHORTCUT")
    run(parser, measure, show)
