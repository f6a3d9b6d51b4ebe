"""RL. Unless credit is joint, the executor is frozen and greedy, so a group's rewards differ by the plan alone."""

import logging
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, cast

from apex.agents import ChainPolicy, JointPolicy, Planner, Stepper
from apex.analysis.predictions import episode_record
from apex.core import Credit, Engine, Environment, Reward, ScoringEngine, UpdatableEngine
from apex.core.errors import require
from apex.core.hashing import derive_seed
from apex.core.storage import link, write_jsonl
from apex.models import LanguageModel
from apex.runs.compose import flatten
from apex.runs.fitting import Fitting, keep_as_it_is
from apex.runs.pipeline import Run
from apex.runs.targets import build_together, factory
from apex.training import Checkpoints, Collector, GrpoSettings, GrpoTrainer, Problem, Publisher
from apex.training.rollouts import Policy, Rollout
from apex.training.team import Team

log = logging.getLogger(__name__)


class PlannerRl:
    name = "rl"
    reads = ("rl", "reward", "credit", "planner_engine", "environment", "seed", "warm_start", "executor", "controller")

    def check(self, run: Run) -> None:
        reward, steps = _reward_and_credit(run)[0], run.config.rl.steps
        if steps:
            problem = Problem(run.data.train, run.data.val, reward)
            reward.check((problem.with_evidence() if run.config.stepwise or run.config.credit.joint else problem).train)
        planned = not run.config.credit.gold_answers or any(example.steps for example in run.data.train)
        require(planned, f"credit={run.config.credit.name} needs gold plans in data.train; use credit=decoupled")
        whole = not (run.config.credit.gold_answers and run.config.stepwise)
        require(
            whole, f"credit={run.config.credit.name} needs whole plans; use credit=decoupled with a stepwise planner"
        )
        judged = any(str(name).endswith(".Process") for _, name in flatten(run.values["reward"]))
        require(
            not (steps and run.config.credit.gold_answers and judged),
            f"credit={run.config.credit.name} puts gold answers in the steps, and the reward's PRM must not see them; "
            "use credit=decoupled",
        )
        stops = not steps or not run.config.stepwise or "stop" in run.config.stepwise.lessons
        require(stops, "RL needs a stepwise planner that can stop; add stop to stepwise.lessons, or set rl.steps=0")
        reached = max(Checkpoints(run.folder.checkpoints(self.name), 1).steps(), default=0)
        require(
            reached <= steps,
            f"rl.steps is {steps}, and this run has reached step {reached}; raise it, or give another out",
        )

    def outputs(self, run: Run) -> list[Path]:
        roles = ["planner", "executor"] if run.config.credit.joint else ["planner"]
        return [*map(run.folder.model, roles), run.folder.rollouts]

    def run(self, run: Run) -> dict[str, Any]:
        settings, seed = run.config.rl, derive_seed(run.config.seed, self.name)
        trainer = partial(_trainer, settings, seed, run.folder.scratch / "weights")
        start = str(run.parts.trained("warm_start"))
        fitting = Fitting(self.name, start, "planner", settings.tuning, run.config.runtime.checkpoint_every, trainer)
        summary = _train(run, fitting, seed) if settings.steps else keep_as_it_is(run, start, "planner")
        if run.config.credit.joint:
            link(run.folder.model("planner"), run.folder.model("executor"))
        for path in run.folder.rollouts.glob("step-*.jsonl"):  # Left by an earlier try with more steps.
            if int(path.stem.removeprefix("step-")) > settings.steps:
                path.unlink()
        return summary


def _train(run: Run, fitting: Fitting, seed: int) -> dict[str, Any]:
    parts, (reward, credit) = run.parts, _reward_and_credit(run)
    left_out = reward.check(run.data.train)
    for term, count in left_out.items():
        if count:
            log.info("rl: the term %s is left out for %d of %d questions", term, count, len(run.data.train))
    executes = run.config.stepwise or any(map(reward.executes, (*run.data.train, *run.data.val)))
    environment = parts.environment() if executes and not run.config.credit.joint else None
    problem = Problem(run.data.train, run.data.val, reward, environment, credit)
    if parts.samples_in_place:
        model = parts.load(fitting.start)
        engine, copy = parts.planner_engine.node(model=model), {}
    else:
        model, engine = None, parts.engine(parts.planner_engine, fitting.start, fitting.tuning.lora_rank)
        copy = {"engine": engine}
    collector = Collector(_policy(run, engine, problem.environment), problem, run.config.rl, seed, partial(_save, run))
    return {"left_out": left_out} | fitting.train(run, model, collector=collector, **copy)


def _policy(run: Run, engine: Engine, environment: Environment | None) -> Policy:
    config, scoring = run.config, cast(ScoringEngine, engine)
    if config.credit.joint:
        return JointPolicy(scoring, config.stepwise or config.planner, config.executor, run.parts.retriever())
    if config.stepwise and environment:
        return ChainPolicy(Stepper(scoring, config.stepwise), environment)
    return Planner(engine, config.planner)


def _trainer(
    settings: GrpoSettings,
    seed: int,
    updates: Path,
    model: LanguageModel,
    team: Team,
    collector: Collector,
    engine: UpdatableEngine | None = None,
) -> GrpoTrainer:
    publish = None if engine is None else Publisher(model, engine, updates, team)
    return GrpoTrainer(model, collector, settings, seed, team, publish)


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
