"""The stage of RL. The executor is frozen and greedy, so a group's rewards differ by the plan alone."""

import logging
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, cast

from apex.agents import ChainPolicy, Planner, StepwisePlanner
from apex.analysis.predictions import episode_record
from apex.cluster.ray_engine import SharingWeights
from apex.config.targets import Factory, build_together, factory
from apex.core import Credit, Engine, Environment, Reward, ScoringEngine
from apex.core.errors import InputError, require
from apex.io.storage import link, write_jsonl
from apex.models import LanguageModel
from apex.models.text import TextCodec
from apex.runs.stage import Run
from apex.runs.train_job import TrainJob, copy_model
from apex.training import (
    Advantages,
    Checkpoints,
    Collector,
    GrpoSettings,
    GrpoTrainer,
    Policy,
    Problem,
    Rollout,
    WeightSync,
)
from apex.training.distributed_context import DistributedContext

log = logging.getLogger(__name__)


class PlannerRl:
    """A stage that trains the planner by policy gradient, from its warm start. A subclass may change `policy`."""

    name = "rl"
    reads: tuple[str, ...] = (
        "rl",
        "reward",
        "credit",
        "planner_engine",
        "environment",
        "seed",
        "warm_start",
        "executor",
        "controller",
    )

    def check(self, run: Run) -> None:
        reward, steps, credit = _reward_and_credit(run)[0], run.config.rl.steps, run.config.credit
        if steps:
            problem = Problem(run.data.train, run.data.val, reward)
            reward.check((problem.with_evidence() if self.runs_every_plan(run) else problem).train)
        _algorithm(run)
        planned = not credit.gold_answers or any(example.steps for example in run.data.train)
        require(planned, f"credit={credit.name} needs gold plans in data.train; use credit=decoupled")
        whole = not (credit.gold_answers and run.config.stepwise)
        require(whole, f"credit={credit.name} needs whole plans; use credit=decoupled with a stepwise planner")
        judged = getattr(reward, "judges_sub_answers", False)
        require(
            not (steps and credit.gold_answers and judged),
            f"credit={credit.name} puts gold answers in the steps, which the reward's judge must not see; "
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
        return [run.folder.model("planner"), run.folder.rollouts]

    def runs_every_plan(self, run: Run) -> bool:
        """Whether its policy runs its plans as it writes them, and so needs questions with evidence."""
        return run.config.stepwise is not None

    def policy(self, run: Run, engine: Engine, reward: Reward, compose: bool) -> tuple[Policy, Environment | None]:
        """Return what samples the episodes, and the environment that runs them, if any are run."""
        if run.config.stepwise:
            planner = StepwisePlanner(cast(ScoringEngine, engine), run.config.stepwise)
            environment = run.resources.environment()
            return ChainPolicy(planner, environment, compose), environment
        executes = any(map(reward.executes, (*run.data.train, *run.data.val)))
        return Planner(
            engine, run.config.planner, run.resources.plan_parser
        ), run.resources.environment() if executes else None

    def run(self, run: Run) -> dict[str, Any]:
        settings, seed = run.config.rl, run.seed(self.name)
        resources = run.resources
        shares = bool(resources.cluster.request.engines) and resources.planner_engine.loads_tensors
        trainer = partial(_trainer, settings, _algorithm(run)[1], seed, run.folder.scratch / "weights", shares)
        kept = Checkpoints(run.folder.checkpoints(self.name), 1)
        start = str(run.resources.trained("planner" if any(map(kept.is_trimmed, kept.steps())) else "warm_start"))
        job = TrainJob(self.name, start, "planner", settings.tuning, run.config.runtime.checkpoint_every, trainer, True)
        summary = _train(self, run, job, seed) if settings.steps else copy_model(run, start, "planner")
        for path in run.folder.rollouts.glob("step-*.jsonl"):  # Left by an earlier try with more steps.
            if int(path.stem.removeprefix("step-")) > settings.steps:
                path.unlink()
        # Adapters are small, a KL term needs the warm start too, and a model in bfloat16 has lost digits.
        spent = settings.decay and not (settings.tuning.lora_rank or settings.kl_weight)
        spent = spent and run.config.runtime.precision == "float32"
        if run.config.runtime.trim_checkpoints and spent and summary.get("chosen_step") == settings.steps:
            kept.trim()
        return summary


class OneModelRl(PlannerRl):
    """A base for RL in which one model plans and executes, and so is also saved as the executor."""

    replaces = ("rl",)

    def runs_every_plan(self, run: Run) -> bool:
        return True

    def outputs(self, run: Run) -> list[Path]:
        return [*super().outputs(run), run.folder.model("executor")]

    def run(self, run: Run) -> dict[str, Any]:
        summary = super().run(run)
        link(run.folder.model("planner"), run.folder.model("executor"))
        return summary


def _train(stage: PlannerRl, run: Run, job: TrainJob, seed: int) -> dict[str, Any]:
    resources, (reward, credit) = run.resources, _reward_and_credit(run)
    reward = resources.hosted("reward", run.config.reward, ("score", "score_steps"), reward)
    if spec := run.config.credit.gold_answers:
        credit = resources.hosted("credit.gold_answers", spec, ("gold_answers",), credit)
    left_out = reward.check(run.data.train)
    for term, count in left_out.items():
        if count:
            log.info("rl: the term %s is left out for %d of %d questions", term, count, len(run.data.train))
    if resources.samples_in_place:
        model = resources.load(job.start)
        engine, hosted = resources.planner_engine.node(model=model), {}
    else:
        model, engine = None, resources.engine(resources.planner_engine, job.start, job.tuning.lora_rank)
        hosted = {"engine": engine}
    policy, environment = stage.policy(run, engine, reward, run.config.rl.compose)
    val_policy, _ = stage.policy(run, engine, reward, True)
    problem = Problem(run.data.train, run.data.val, reward, environment, credit)
    advantage, decode = _algorithm(run)[0].bound(), TextCodec.load(job.start).decode
    save = partial(_save, run)
    collector = Collector(policy, problem, run.config.rl, seed, save, advantage, decode, resources.sleep, val_policy)
    job = replace(job, val_questions=collector.val_questions())
    return {"left_out": left_out} | job.train(run, model, collector=collector, **hosted)


def _trainer(
    settings: GrpoSettings,
    loss: Factory,
    seed: int,
    updates: Path,
    shares_memory: bool,
    model: LanguageModel,
    workers: DistributedContext,
    collector: Collector,
    engine: Any = None,
) -> GrpoTrainer:
    receiver: Any = SharingWeights(engine) if shares_memory else engine
    sync = None if engine is None else WeightSync(model, receiver, updates, workers)
    return GrpoTrainer(model, collector, settings, seed, workers, sync, loss.bound())


def _algorithm(run: Run) -> tuple[Factory, Factory]:
    """Return the advantage and the loss, checked. Each takes its record first."""
    rl = run.config.rl
    try:
        return factory("rl.advantage", rl.advantage, positional=1), factory("rl.loss", rl.loss, positional=1)
    except InputError as error:  # A value that comes from a key of `rl` itself, such as `rl.clip`, is named by that.
        keys = "|".join(map(re.escape, run.values["rl"]))
        raise InputError(re.sub(rf"^rl\.(advantage|loss)\.(?=({keys}) is )", "rl.", str(error))) from error


def _reward_and_credit(run: Run) -> tuple[Reward, Credit | None]:
    specs = {"reward": run.config.reward, "credit.gold_answers": run.config.credit.gold_answers}
    reward, *credit = build_together(*(factory(key, spec) for key, spec in specs.items() if spec))
    return reward, credit[0] if credit else None


def _save(run: Run, step: int, rollouts: Sequence[Rollout], advantages: Advantages) -> None:
    every = run.config.logging.rollouts_every
    if every and step % every == 0:
        lines = (
            {"step": step, "id": r.example.id, "question": r.example.question}
            | episode_record(r.episode, texts=False)
            | {"reward": r.score.total, "terms": r.score.terms, "advantage": advantage}
            for r, advantage in zip(rollouts, advantages, strict=True)
        )
        write_jsonl(run.folder.rollouts / f"step-{step:06d}.jsonl", lines)
