"""The stage that trains the search controller, on gold steps as the fine-tuned executor runs them."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from apex.agents import SearchExecutor
from apex.agents.controller import FixedRule, LearnedController
from apex.core import Example
from apex.core.control import Outcome
from apex.core.errors import require
from apex.core.progress import progress
from apex.runs.metrics_logger import metrics_logger
from apex.runs.stage import ModelStage, Run
from apex.training.outcomes import explore, follow
from apex.training.trajectories import gold_tasks

_BATCH = 64


@dataclass(frozen=True)
class ControllerPpo(ModelStage):
    """The `controller` section: a stage that trains the search controller by RLlib's PPO."""

    search_cost: NonNegativeFloat
    gold_steps: PositiveInt
    iterations: PositiveInt
    learning_rate: PositiveFloat

    name = "controller"
    reads = ("controller", "executor", "engine", "seed")
    before = ("baselines", "evaluate")

    def check(self, run: Run) -> None:
        if self.name in run.pending:
            require(find_spec("gymnasium"), "controller=ppo needs RLlib; run pip install 'apex-searcher[rllib]'")
            require(run.config.executor.max_rounds > 1, "a controller has no choice to make; raise executor.max_rounds")
            needed = "controller=ppo needs gold plans with their evidence in data.train; add them, or leave it out"
            require(any(gold.evidence for gold in gold_tasks(run.data.train)), needed)

    def run(self, run: Run) -> dict[str, Any]:
        seed, cost, resources = run.seed(self.name), self.search_cost, run.resources
        engine = resources.engines.open(
            resources.engines.executor, resources.models.for_engine(resources.engines.executor, "executor")
        )
        executor = SearchExecutor(engine, run.config.executor)
        train, val = (_trees(run, executor, split, self.gold_steps, seed) for split in (run.data.train, run.data.val))
        resources.workers.cluster.connect()
        from apex.cluster.ppo import train_controller

        with metrics_logger(run, self.name) as metrics:
            metrics.begin(-1, self.iterations)
            clock = [time.perf_counter()]

            def record(iteration: int, controller: LearnedController) -> None:
                clock.append(time.perf_counter())
                metrics.record(iteration, follow(controller, train, cost) | {"seconds": clock[-1] - clock[-2]})

            learned = train_controller(train, cost, self.iterations, self.learning_rate, seed, record)
        learned.save(run.folder.model(self.name))
        scored = {"val": follow(learned, val, cost), "val_fixed_rule": follow(FixedRule(), val, cost)} if val else {}
        return {"gold_steps": len(train), "val_steps": len(val)} | scored


def _trees(run: Run, executor: SearchExecutor, examples: Sequence[Example], most: int, seed: int) -> list[Outcome]:
    golds = [gold for gold in gold_tasks(examples) if gold.evidence]
    golds = [golds[i] for i in np.random.default_rng(seed).permutation(len(golds))[:most]]
    retriever, trees = run.resources.retriever(), list[Outcome]()
    with progress("controller: searching") as report:
        for start in range(0, len(golds), _BATCH):
            trees += explore(executor, golds[start : start + _BATCH], retriever)
            report(len(trees), len(golds), "")
    return trees
