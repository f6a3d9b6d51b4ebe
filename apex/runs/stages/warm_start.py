"""SFT on gold plans: the planner's warm start, and the control for RL."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from pydantic import PositiveFloat
from transformers import AutoConfig

from apex.agents.plan_format import PlanFormat
from apex.config.targets import factory
from apex.core import Example
from apex.core.errors import require
from apex.models.loading import pretrained
from apex.models.text import TextCodec
from apex.rl.questions import QuestionSampler
from apex.runs.models import starting_model
from apex.runs.stage import ModelStage, Run
from apex.runs.stages.rl import PlannerRl
from apex.runs.tuning import SftData, fine_tune, training_share
from apex.runs.untaught import require_taught_planner
from apex.training import Demonstration
from apex.training.one_step_plans import one_step_examples

_DRAWING = ("rl.steps", "rl.questions", "rl.max_questions", "rl.balance_groups")
"""The settings that say which questions RL draws."""


class WarmStart(ModelStage):
    """A stage that fine-tunes the planner on gold plans and one-step plans, which gives RL its starting point."""

    name = "warm_start"
    reads: tuple[str, ...] = ("planner", "val", "seed")

    def check(self, run: Run) -> None:
        trainable = run.resources.engines.planner.runs_our_weights
        require(trainable, "planner_engine=http is for `apex eval`, as a server is not trained; use torch or vllm")
        pretrained(AutoConfig, start := starting_model(run.config.planner.model, "planner"))
        if self.name in run.pending and not any(example.plan for example in run.data.train):
            require_taught_planner(run.config, "data.train has no gold plan")
        if run.pending:
            run.resources.engines.planner.check(start, run.config.rl.tuning.lora_rank)

    def run(self, run: Run) -> dict[str, Any]:
        data = self.examples(run, start := starting_model(run.config.planner.model, "planner"))
        return data.counts | fine_tune(run, self.name, start, self.name, data.train, data.val, run.config.planner.sft)

    def examples(self, run: Run, start: str) -> SftData:
        """Return the SFT examples for the model `start`."""
        planned = [example for example in run.data.train if example.plan]
        chosen = training_share(run, self.name, planned, run.config.planner.sft)
        return _plan_examples(run, self.name, start, chosen)


class MoreSft(ModelStage):
    """A stage in RL's place that goes on with SFT, on the gold plans of the questions that RL would have drawn."""

    name = "more_sft"
    role = "planner"
    reads = ("planner", "reward", "seed", "warm_start", *_DRAWING)

    def __init__(self, epochs: PositiveFloat) -> None:
        self._epochs = epochs

    def check(self, run: Run) -> None:
        require(any(example.plan for example in run.data.train), "algorithm=more_sft needs gold plans in data.train")
        require(not run.config.stepwise, "algorithm=more_sft trains whole plans; choose another for a stepwise planner")
        factory("reward", run.config.reward)().check(run.data.train)

    def run(self, run: Run) -> dict[str, Any]:
        rl, sft, reward = run.config.rl, run.config.planner.sft, factory("reward", run.config.reward)()
        questions = QuestionSampler(run.data.train, reward, rl, run.seed(PlannerRl.name))
        drawn = dict.fromkeys(e for step in range(1, rl.steps + 1) for e in questions.batch(step) if e.plan)
        settings = replace(sft, epochs=self._epochs, decay=True, patience=0)
        data = _plan_examples(run, self.name, start := str(run.resources.trained("warm_start")), list(drawn))
        return data.counts | fine_tune(run, self.name, start, self.role, data.train, data.val, settings)


def plan_demonstrations(run: Run, model: str, examples: Sequence[Example]) -> list[Demonstration]:
    """Return an SFT example for each question that has a plan, in the form in which `model` writes plans."""
    config = run.config.planner
    form = PlanFormat.for_vocabulary(TextCodec.load(model), config.max_steps)
    return [Demonstration(config.render(e.question), form.render(e.plan), e.weight) for e in examples if e.plan]


def _plan_examples(run: Run, stage: str, start: str, chosen: Sequence[Example]) -> SftData:
    """Return the chosen questions' plans with one-step plans, without which the planner would learn to split all."""
    count = round(run.config.planner.one_step_plans * len(chosen))
    whole = one_step_examples(chosen, run.data.train, count, run.seed(stage, "one step"))
    train, val = (plan_demonstrations(run, start, split) for split in ([*chosen, *whole], run.data.val))
    return SftData(train, val, {"questions": len(chosen), "one_step_plans": len(whole)})
