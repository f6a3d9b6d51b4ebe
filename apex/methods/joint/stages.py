"""The stages of joint RL, which train one model as both the planner and the executor."""

from dataclasses import replace
from typing import Any, cast

from apex.core import Engine, ScoringEngine
from apex.core.errors import require
from apex.methods.joint.policy import JointPolicy
from apex.models.text import TextCodec
from apex.rl.environment import PlanEnvironment
from apex.runs.stages import (
    ExecutorSft,
    OneModelRl,
    Run,
    Stage,
    StepwiseWarmStart,
    WarmStart,
    fine_tune,
    plan_parser,
    starting_model,
)

_OWN_SFT = ("batch_size", "decay", "validations_per_epoch", "patience", "tuning", "optimizer")
"""The keys of `executor.sft` in whose place the one model takes the planner's."""


class JointTraining:
    """The `joint` section, whose stages replace the warm start, the executor's SFT and RL."""

    def stages(self) -> list[Stage]:
        """Return its stages, in order."""
        return [JointWarmStart(), JointRl()]


class JointWarmStart(WarmStart):
    """A stage that fine-tunes one model on the planner's SFT examples and the executor's together."""

    reads = (*StepwiseWarmStart.reads, *ExecutorSft.reads)
    replaces = ("warm_start", "executor", "executor_check")
    ignores = dict.fromkeys(
        ("executor.model", *(f"executor.sft.{key}" for key in _OWN_SFT)),
        "credit=joint trains one model; set planner.model and planner.sft.*",
    )

    def check(self, run: Run) -> None:
        trainable = run.resources.engines.executor.runs_our_weights
        require(trainable, "credit=joint trains the executor too; drop engine=http")
        require(not run.config.controller, "credit=joint leaves every choice to the one model; drop the controller")
        ExecutorSft().check_teacher(run, self.name)
        super().check(run)

    def run(self, run: Run) -> dict[str, Any]:
        """Train on both kinds of example, each with its own share and epochs, and else by `planner.sft`."""
        config, start = run.config, starting_model(run.config.planner.model, "planner")
        plans = (StepwiseWarmStart() if config.stepwise else WarmStart()).examples(run, start)
        steps = ExecutorSft().examples(run, TextCodec.load(start), self.name)
        kinds = (plans.train, config.planner.sft.epochs), (steps.train, config.executor.sft.epochs)
        train = [replace(each, weight=each.weight * epochs) for own, epochs in kinds for each in own]
        passes = sum(len(own) * epochs for own, epochs in kinds) / max(len(train), 1)
        settings, val = replace(config.planner.sft, epochs=passes), [*plans.val, *steps.val]
        counts = {"planner": plans.counts, "executor": steps.counts}
        return counts | fine_tune(run, self.name, start, self.name, train, val, settings)


class JointRl(OneModelRl):
    """A stage that runs RL on every turn of an episode."""

    def policy(self, run: Run, engine: Engine, environment: PlanEnvironment, compose: bool) -> JointPolicy:
        config, retriever = run.config, run.resources.retriever()
        planning = config.stepwise or config.planner
        return JointPolicy(
            cast(ScoringEngine, engine), planning, config.executor, retriever, plan_parser(config), compose
        )
