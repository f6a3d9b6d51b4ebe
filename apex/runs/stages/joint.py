"""The warm start of joint RL: one model, shown the planner's lessons and the executor's together."""

from dataclasses import replace
from typing import Any

from apex.core.errors import require
from apex.models.text import TextCodec
from apex.runs.parts import starting_model
from apex.runs.pipeline import Run
from apex.runs.stages.executor import ExecutorSft
from apex.runs.stages.stepwise import StepwiseWarmStart
from apex.runs.stages.warm_start import WarmStart
from apex.runs.tuning import tune


class JointWarmStart(WarmStart):
    reads = (*StepwiseWarmStart.reads, *ExecutorSft.reads)

    def check(self, run: Run) -> None:
        config = run.config
        require(config.credit.joint, "warm_start_stage is joint RL's; add credit=joint")
        require(run.parts.executor_engine.runs_our_weights, "credit=joint trains the executor too; drop engine=http")
        require(not config.controller, "credit=joint leaves every choice to the one model; drop the controller")
        require(not config.chains, "credit=joint is trained by RL, and CoRAG is not; drop one of them")
        ExecutorSft().check_teacher(run, self.name)
        super().check(run)

    def run(self, run: Run) -> dict[str, Any]:
        """Each kind of lesson keeps its own share and epochs. The other settings are `planner.sft`'s."""
        config, start = run.config, starting_model(run.config.planner.model, "planner")
        plans = (StepwiseWarmStart() if config.stepwise else WarmStart()).lessons(run, start)
        steps = ExecutorSft().lessons(run, TextCodec.load(start), self.name)
        kinds = (plans.train, config.planner.sft.epochs), (steps.train, config.executor.sft.epochs)
        shown = [replace(each, weight=each.weight * epochs) for own, epochs in kinds for each in own]
        passes = sum(len(own) * epochs for own, epochs in kinds) / max(len(shown), 1)
        settings, val = replace(config.planner.sft, epochs=passes), [*plans.val, *steps.val]
        counts = {"planner": plans.counts, "executor": steps.counts}
        return counts | tune(run, self.name, start, self.name, shown, val, settings)
