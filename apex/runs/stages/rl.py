"""The stage of RL. The executor is frozen and greedy, so a group's rewards differ by the plan alone."""

import logging
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, cast

from apex.agents import ChainPolicy, Planner, StepwisePlanner
from apex.analysis.predictions import rollout_record
from apex.cluster.ray_engine import RayEngine, SharedWeights
from apex.config.schema import validate
from apex.config.targets import Factory, factory
from apex.core import Engine, Need, ScoringEngine
from apex.core.data import EXECUTION_NEEDS
from apex.core.errors import InputError, require
from apex.io.storage import link, write_jsonl
from apex.models.loading import read_config
from apex.models.text import TextCodec
from apex.rl.engines import Engines
from apex.rl.environment import PlanEnvironment
from apex.rl.learner import PolicyLearner
from apex.rl.loop import RlLoop
from apex.rl.overlap import OverlappedLoop
from apex.rl.policy import Policy
from apex.rl.questions import usable_questions
from apex.rl.records import Group
from apex.runs.engines import samples_in_place
from apex.runs.folder import RunFolder
from apex.runs.models import starting_model
from apex.runs.plan_environment import plan_environment, reward_and_credit
from apex.runs.resources import plan_parser
from apex.runs.stage import Run
from apex.runs.train_job import TrainJob, copy_model, free_shared_gpus
from apex.training import Checkpoints

log = logging.getLogger(__name__)


class PlannerRl:
    """A stage that trains the planner by policy gradient, from its warm start. A subclass may change `policy`."""

    name = "rl"
    reads: tuple[str, ...] = (
        *("rl", "reward", "credit", "engine", "planner_engine", "seed", "warm_start"),
        *("index", "executor", "environment", "controller"),
    )

    def reads_in(self, run: Run) -> list[str]:
        """Leave out the executor and the index where no term needs them, so that runs which differ there share RL."""
        needs = reward_and_credit(run.config)[0].needs()
        if self.runs_every_plan(run) or run.config.rl.validate_answers or needs & {Need.EXECUTOR, *EXECUTION_NEEDS}:
            return list(self.reads)
        unread = {"executor", "environment", "controller"}
        unread |= set() if Need.RETRIEVER in needs else {"index"}
        samples_with_it = not run.config.planner_engine and run.resources.engines.executor.runs_our_weights
        return [name for name in self.reads if name not in unread and (name != "engine" or samples_with_it)]

    def check(self, run: Run) -> None:
        reward, steps, credit = reward_and_credit(run.config)[0], run.config.rl.steps, run.config.credit
        if steps:
            usable_questions(PlanEnvironment(reward, run.data.train), self.runs_every_plan(run))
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
        if steps and run.config.rl.extensions:
            model = read_config(starting_model(run.config.planner.model, "planner"))
            goes_on = not (self.runs_every_plan(run) or model.is_encoder_decoder)
            require(goes_on, "rl.extensions needs a causal model that writes whole plans; set it to 0")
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

    def policy(self, run: Run, engine: Engine, environment: PlanEnvironment, compose: bool) -> Policy:
        """Return what samples the episodes. `compose` is for a policy that runs its plans."""
        if not run.config.stepwise:
            return Planner(engine, run.config.planner, plan_parser(run.config))
        environment.search = environment.search or run.resources.environment()
        planner = StepwisePlanner(cast(ScoringEngine, engine), run.config.stepwise)
        return ChainPolicy(planner, environment.search, compose)

    def run(self, run: Run) -> dict[str, Any]:
        settings = run.config.rl
        checkpoints = Checkpoints(run.folder.checkpoints(self.name), 1)
        is_trimmed = any(map(checkpoints.is_trimmed, checkpoints.steps()))
        start = str(run.resources.trained("planner" if is_trimmed else "warm_start"))
        summary = self._train(run, start) if settings.steps else copy_model(run, start, "planner")
        for path in run.folder.rollouts.glob("step-*.jsonl"):  # Left by an earlier try with more steps.
            if int(path.stem.removeprefix("step-")) > settings.steps:
                path.unlink()
        if _can_delete_checkpoints(run) and summary.get("chosen_step") == settings.steps:
            checkpoints.trim()
        return summary

    def _train(self, run: Run, start: str) -> dict[str, Any]:
        config, resources, seed = run.config, run.resources, run.seed(self.name)
        settings = config.rl
        advantage, loss = _algorithm(run)
        executor = "executor" if "executor" in run.stages else "warm_start"
        environment = plan_environment(
            config, resources, run.data.train, run.data.val, executor, runs_plans=not self.runs_every_plan(run)
        )
        left_out = environment.reward.check(run.data.train)
        for term, count in left_out.items():
            if count:
                log.info("rl: the term %s is left out for %d of %d questions", term, count, len(run.data.train))
        needs_answer = Need.EXECUTION in environment.reward.needs()
        maker = resources.engines.planner
        in_place = samples_in_place(config, maker)
        copy = None if in_place else resources.engines.open(maker, start, settings.tuning.lora_rank)
        job = TrainJob(run, self.name, start, "planner", settings.tuning, config.runtime.checkpoint_every, True)
        with job.learner(
            partial(_learner, settings=settings, loss=loss, seed=seed, off_policy=not in_place)
        ) as learner:
            engine = copy or maker.node(model=learner.optimizer.model)
            loop = (OverlappedLoop if settings.overlap else RlLoop)(
                settings=settings,
                policy=self.policy(run, engine, environment, compose=needs_answer and settings.compose),
                val_policy=self.policy(run, engine, environment, compose=needs_answer or settings.validate_answers),
                environment=environment,
                learner=learner,
                engines=_engines(run, copy),
                advantage=advantage.bound(),
                decode=TextCodec.load(start).decode,
                seed=seed,
                log_rollouts=partial(_save_rollouts, run),
            )
            terms: dict[str, Any] = getattr(environment.reward, "describe", dict)()
            return {"left_out": left_out, "terms": terms} | job.fit(loop, loop.schedule, learner, len(loop.val))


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


def _learner(*arguments: Any, loss: Factory, **options: Any) -> PolicyLearner:
    """Make the learner. A user's loss reaches the workers as its node, and is built there."""
    return PolicyLearner(*arguments, loss=loss.bound(), **options)


def _engines(run: Run, copy: Engine | None) -> Engines:
    """Return the loop's handle on the engines. With overlap they work during the update, and so never sleep."""
    pack = None
    if run.resources.engines.planner.loads_tensors:
        pack = SharedWeights.put if isinstance(copy, RayEngine) else dict
    engines = Engines(copy=copy, folder=run.folder.scratch / "weights", pack=pack)
    return engines if run.config.rl.overlap else replace(engines, sleep=partial(free_shared_gpus, run))


def trim_checkpoints(folder: RunFolder) -> None:
    """Delete the tensors of a finished run's RL checkpoints, where `models/planner` can stand in for them."""
    config, checkpoints = validate(folder.config()), Checkpoints(folder.checkpoints(PlannerRl.name), 1)
    summary = folder.manifest()["stages"].get(PlannerRl.name, {}).get("summary", {})
    if (
        summary.get("chosen_step") in checkpoints.steps()[-1:]
        and config.runtime.trim_checkpoints
        and not (config.rl.tuning.lora_rank or config.rl.kl_weight)
    ):
        with folder.locked():
            checkpoints.trim()


def _can_delete_checkpoints(run: Run) -> bool:
    """Adapters are small, a KL term needs the warm start too, and a model in bfloat16 has lost digits."""
    settings, runtime = run.config.rl, run.config.runtime
    is_whole = not (settings.tuning.lora_rank or settings.kl_weight) and runtime.precision == "float32"
    return runtime.trim_checkpoints and settings.decay and is_whole


def _algorithm(run: Run) -> tuple[Factory, Factory]:
    """Return the advantage and the loss, checked. Each takes its record first."""
    rl = run.config.rl
    try:
        return factory("rl.advantage", rl.advantage, positional=1), factory("rl.loss", rl.loss, positional=1)
    except InputError as error:  # A value that comes from a key of `rl` itself, such as `rl.clip`, is named by that.
        keys = "|".join(map(re.escape, run.values["rl"]))
        raise InputError(re.sub(rf"^rl\.(advantage|loss)\.(?=({keys}) is )", "rl.", str(error))) from error


def _save_rollouts(run: Run, step: int, groups: Sequence[Group]) -> None:
    every = run.config.logging.rollouts_every
    if every and step % every == 0:
        lines = (
            {"step": step} | rollout_record(rollout, advantage)
            for group in groups
            for rollout, advantage in zip(group.rollouts, group.advantages, strict=True)
        )
        write_jsonl(run.folder.rollouts / f"step-{step:06d}.jsonl", lines)
