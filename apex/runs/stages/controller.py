"""Train the search controller, if the config has one, on gold steps as the fine-tuned executor runs them."""

import time
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from apex.agents import SearchExecutor
from apex.agents.controller import FixedRule, LearnedController
from apex.core import Example
from apex.core.control import Outcome
from apex.core.errors import require
from apex.core.hashing import derive_seed
from apex.core.progress import progress
from apex.runs.logbook import logbook
from apex.runs.pipeline import Run
from apex.training.outcomes import explore, follow
from apex.training.trajectories import gold_tasks

_BATCH = 64


class ControllerPpo:
    name = "controller"
    reads = ("controller", "executor", "engine", "seed")

    def applies(self, run: Run) -> bool:
        return run.config.controller is not None

    def check(self, run: Run) -> None:
        if not run.has_done(self.name):
            require(find_spec("gymnasium"), "controller=ppo needs RLlib; run pip install 'apex-searcher[rllib]'")
            require(run.config.executor.max_rounds > 1, "a controller has no choice to make; raise executor.max_rounds")
            needed = "controller=ppo needs gold plans with their evidence in data.train; add them, or leave it out"
            require(any(gold.evidence for gold in gold_tasks(run.data.train)), needed)

    def outputs(self, run: Run) -> list[Path]:
        return [run.folder.model(self.name)]

    def run(self, run: Run) -> dict[str, Any]:
        settings = run.config.controller
        assert settings
        seed, cost, parts = derive_seed(run.config.seed, self.name), settings.search_cost, run.parts
        executor = SearchExecutor(parts.engine(parts.executor_engine, parts.trained("executor")), run.config.executor)
        train, val = (
            _trees(run, executor, split, settings.gold_steps, seed) for split in (run.data.train, run.data.val)
        )
        parts.cluster.connect()
        from apex.runs.ppo import train_controller

        with logbook(run, self.name) as book:
            book.begin(-1, settings.iterations)
            clock = [time.perf_counter()]

            def seen(iteration: int, controller: LearnedController) -> None:
                clock.append(time.perf_counter())
                book.record(iteration, follow(controller, train, cost) | {"seconds": clock[-1] - clock[-2]})

            learned = train_controller(train, settings, seed, seen)
        learned.save(run.folder.model(self.name))
        scored = {"val": follow(learned, val, cost), "val_fixed_rule": follow(FixedRule(), val, cost)} if val else {}
        return {"gold_steps": len(train), "val_steps": len(val)} | scored


def _trees(run: Run, executor: SearchExecutor, examples: Sequence[Example], most: int, seed: int) -> list[Outcome]:
    golds = [gold for gold in gold_tasks(examples) if gold.evidence]
    golds = [golds[i] for i in np.random.default_rng(seed).permutation(len(golds))[:most]]
    retriever, trees = run.parts.retriever(), list[Outcome]()
    with progress("controller: searching") as report:
        for start in range(0, len(golds), _BATCH):
            trees += explore(executor, golds[start : start + _BATCH], retriever)
            report(len(trees), len(golds), "")
    return trees
