"""SFT on gold plans: the planner's warm start, and the control for RL."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import PositiveFloat
from transformers import AutoConfig

from apex.agents.plan_format import PlanFormat
from apex.core import Example
from apex.core.errors import require
from apex.core.hashing import derive_seed
from apex.models.loading import pretrained
from apex.models.text import TextCodec
from apex.runs.parts import starting_model
from apex.runs.pipeline import Run
from apex.runs.stages.rl import PlannerRl
from apex.runs.targets import factory
from apex.runs.tuning import Lessons, share, tune
from apex.training import Demonstration
from apex.training.rollouts import Questions


class WarmStart:
    name = "warm_start"
    reads: tuple[str, ...] = ("planner", "val", "seed")

    def check(self, run: Run) -> None:
        pretrained(AutoConfig, start := starting_model(run.config.planner.model, "planner"))
        if not run.is_finished:
            run.parts.planner_engine.check(start, run.config.rl.tuning.lora_rank)

    def outputs(self, run: Run) -> list[Path]:
        return [run.folder.model(self.name)]

    def run(self, run: Run) -> dict[str, Any]:
        shown = self.lessons(run, start := starting_model(run.config.planner.model, "planner"))
        return shown.counts | tune(run, self.name, start, self.name, shown.train, shown.val, run.config.planner.sft)

    def lessons(self, run: Run, start: str) -> Lessons:
        planned = [example for example in run.data.train if example.plan]
        return _plan_lessons(run, start, share(run, self.name, planned, run.config.planner.sft))


class MoreSft:
    """In RL's place: SFT from the warm start, on the gold plans of the questions that RL would have drawn."""

    name = "more_sft"
    reads = ("planner", "rl", "reward", "seed", "warm_start")

    def __init__(self, epochs: PositiveFloat) -> None:
        self._epochs = epochs

    def check(self, run: Run) -> None:
        require(any(example.plan for example in run.data.train), "algorithm=more_sft needs gold plans in data.train")
        require(not run.config.stepwise, "algorithm=more_sft trains whole plans; choose another for a stepwise planner")
        require(not run.config.credit.joint, "algorithm=more_sft trains a planner alone; use credit=decoupled")
        factory("reward", run.config.reward)().check(run.data.train)

    def outputs(self, run: Run) -> list[Path]:
        return [run.folder.model("planner")]

    def run(self, run: Run) -> dict[str, Any]:
        rl, sft, reward = run.config.rl, run.config.planner.sft, factory("reward", run.config.reward)()
        questions = Questions(run.data.train, reward, rl, derive_seed(run.config.seed, PlannerRl.name))
        drawn = dict.fromkeys(e for step in range(1, rl.steps + 1) for e in questions.batch(step) if e.plan)
        settings = replace(sft, epochs=self._epochs, decay=True, patience=0)
        shown = _plan_lessons(run, start := str(run.parts.trained("warm_start")), list(drawn))
        return shown.counts | tune(run, self.name, start, "planner", shown.train, shown.val, settings)


def _plan_lessons(run: Run, start: str, train: Sequence[Example]) -> Lessons:
    config = run.config.planner
    spelling = PlanFormat.suiting(TextCodec.load(start), config.max_steps)
    shown, val = (
        [
            Demonstration(config.prompt.format(question=e.question), spelling.spell(e.plan), e.weight)
            for e in es
            if e.plan
        ]
        for es in (train, run.data.val)
    )
    return Lessons(shown, val, {"questions": len(train)})
