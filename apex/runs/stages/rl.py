"""Planner RL. The executor is frozen and greedy, so a group's rewards differ by the plan alone."""

import logging
from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from apex.analysis.predictions import episode_record
from apex.core import Credit, Reward
from apex.core.errors import require
from apex.core.hashing import derive_seed
from apex.core.storage import write_jsonl
from apex.runs.logbook import logbook
from apex.runs.pipeline import Run
from apex.runs.targets import build_together, factory
from apex.training import Checkpoints, GrpoTrainer, Problem, fit
from apex.training.grpo import Rollout

log = logging.getLogger(__name__)


class PlannerRl:
    name = "rl"
    reads = ("rl", "reward", "credit", "engine", "environment", "seed", "warm_start", "executor")

    def check(self, run: Run) -> None:
        reward, steps = _reward_and_credit(run)[0], run.config.rl.steps
        if steps:
            reward.check(run.data.train)
        planned = not run.config.credit.gold_answers or any(example.steps for example in run.data.train)
        require(planned, f"credit={run.config.credit.name} needs gold plans in data.train; use credit=decoupled")
        reached = max(self._checkpoints(run).steps(), default=0)
        require(
            reached <= steps,
            f"rl.steps is {steps}, and this run has reached step {reached}; raise it, or give another out",
        )

    def outputs(self, run: Run) -> list[Path]:
        return [run.folder.model("planner"), run.folder.rollouts]

    def run(self, run: Run) -> dict[str, Any]:
        model = run.parts.load(run.parts.trained("warm_start"))
        summary: dict[str, Any] = {"steps": 0}
        if run.config.rl.steps:
            reward, credit = _reward_and_credit(run)
            summary["left_out"] = reward.check(run.data.train)
            for term, count in summary["left_out"].items():
                if count:
                    log.info("rl: the term %s is left out for %d of %d questions", term, count, len(run.data.train))
            executes = any(map(reward.executes, (*run.data.train, *run.data.val)))
            environment = run.parts.environment() if executes else None
            problem = Problem(run.data.train, run.data.val, reward, environment, credit)
            seed = derive_seed(run.config.seed, self.name)
            trainer = GrpoTrainer(model, run.parts.planner(model), problem, run.config.rl, seed, partial(_save, run))
            with logbook(run, self.name) as book:
                summary |= asdict(fit(trainer, trainer.schedule, self._checkpoints(run), book))
        for path in run.folder.rollouts.glob("step-*.jsonl"):  # Left by an earlier try with more steps.
            if int(path.stem.removeprefix("step-")) > run.config.rl.steps:
                path.unlink()
        model.save(run.folder.model("planner"))
        return summary

    def _checkpoints(self, run: Run) -> Checkpoints:
        runtime = run.config.runtime
        return Checkpoints(run.folder.checkpoints(self.name), runtime.checkpoint_every, runtime.keep_checkpoints)


def _reward_and_credit(run: Run) -> tuple[Reward, Credit | None]:
    specs = {"reward": run.config.reward, "credit.gold_answers": run.config.credit.gold_answers}
    reward, *credit = build_together(*(factory(key, spec) for key, spec in specs.items() if spec))
    return reward, credit[0] if credit else None


def _save(run: Run, step: int, rollouts: Sequence[Rollout]) -> None:
    every = run.config.logging.rollouts_every
    if every and step % every == 0:
        lines = (
            {"step": step, "id": r.example.id, "question": r.example.question}
            | episode_record(r.episode, texts=False)
            | {"reward": r.score.total, "terms": r.score.terms, "advantage": r.advantage}
            for r in rollouts
        )
        write_jsonl(run.folder.rollouts / f"step-{step:06d}.jsonl", lines)
