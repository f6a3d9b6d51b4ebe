"""The supervised stages: the planner's warm start, the executor's fine-tuning, and the control for RL."""

import logging
import math
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import PositiveFloat
from transformers import AutoConfig

from apex.core import Example
from apex.core.errors import require
from apex.core.hashing import derive_seed
from apex.core.storage import remove
from apex.models import LanguageModel
from apex.models.loading import pretrained
from apex.runs.logbook import logbook
from apex.runs.parts import starting_model
from apex.runs.pipeline import Run
from apex.runs.stages.rl import PlannerRl
from apex.runs.targets import factory
from apex.training import Checkpoints, Demonstration, SftSettings, SftTrainer, build_trajectories, fit
from apex.training.grpo import Questions
from apex.training.trajectories import teaches_executor

log = logging.getLogger(__name__)


class WarmStart:
    name = "warm_start"
    reads = ("planner", "val", "seed")

    def check(self, run: Run) -> None:
        pretrained(AutoConfig, starting_model(run.config.planner.model, "planner"))

    def outputs(self, run: Run) -> list[Path]:
        return [run.folder.model(self.name)]

    def run(self, run: Run) -> dict[str, Any]:
        config = run.config.planner
        model = run.parts.load(starting_model(config.model, "planner"))
        train = _share(run, self.name, [example for example in run.data.train if example.plan], config.sft)
        return _tune_planner(run, self.name, self.name, model, train, config.sft)


class MoreSft:
    """In RL's place: SFT from the warm start, on the gold plans of the questions that RL would have drawn."""

    name = "more_sft"
    reads = ("planner", "rl", "reward", "seed", "warm_start")

    def __init__(self, epochs: PositiveFloat) -> None:
        self._epochs = epochs

    def check(self, run: Run) -> None:
        require(any(example.plan for example in run.data.train), "algorithm=more_sft needs gold plans in data.train")
        factory("reward", run.config.reward)().check(run.data.train)

    def outputs(self, run: Run) -> list[Path]:
        return [run.folder.model("planner")]

    def run(self, run: Run) -> dict[str, Any]:
        rl, sft, reward = run.config.rl, run.config.planner.sft, factory("reward", run.config.reward)()
        questions = Questions(run.data.train, reward, rl, derive_seed(run.config.seed, PlannerRl.name))
        drawn = dict.fromkeys(e for step in range(1, rl.steps + 1) for e in questions.batch(step) if e.plan)
        model = run.parts.load(run.parts.trained("warm_start"))
        settings = replace(sft, epochs=self._epochs, decay=True, patience=0)
        return _tune_planner(run, self.name, "planner", model, list(drawn), settings)


class ExecutorSft:
    name = "executor"
    reads = ("executor", "val", "seed", "index")

    def check(self, run: Run) -> None:
        pretrained(AutoConfig, starting_model(run.config.executor.model, "executor"))

    def outputs(self, run: Run) -> list[Path]:
        return [run.folder.model(self.name)]

    def run(self, run: Run) -> dict[str, Any]:
        config = run.config.executor
        model = run.parts.load(starting_model(config.model, "executor"))
        engine, retriever = run.parts.engine(model), run.parts.retriever()
        examples = _share(run, self.name, list(filter(teaches_executor, run.data.train)), config.sft)
        train = build_trajectories(examples, retriever, engine, config)
        val = build_trajectories(
            run.data.val if examples and config.sft.validations_per_epoch else (), retriever, engine, config
        )
        summary = {
            "questions": len(examples),
            "skipped_questions": sum(not teaches_executor(example) for example in run.data.train),
            "gold_steps": train.steps,
            "misses": train.misses,
            "mended_misses": train.mended,
        }
        return summary | _tune(run, self.name, self.name, model, train.demonstrations, val.demonstrations, config.sft)


def _share(run: Run, stage: str, examples: Sequence[Example], settings: SftSettings) -> list[Example]:
    order = np.random.default_rng(derive_seed(run.config.seed, stage, "share")).permutation(len(examples))
    chosen = order[: math.ceil(settings.share * len(examples)) if settings.epochs else 0]
    if settings.epochs and not examples:
        log.warning("%s: no training question has the labels that it needs, so the model is kept as it is", stage)
    return [examples[position] for position in sorted(chosen)]


def _tune_planner(
    run: Run, stage: str, role: str, model: LanguageModel, train: Sequence[Example], settings: SftSettings
) -> dict[str, Any]:
    planner = run.parts.planner(model)

    def demonstrations(examples: Sequence[Example]) -> list[Demonstration]:
        return [
            Demonstration(planner.prompt(e.question), planner.format.spell(e.plan), e.weight)
            for e in examples
            if e.plan
        ]

    shown = demonstrations(train), demonstrations(run.data.val)
    return {"questions": len(train)} | _tune(run, stage, role, model, *shown, settings)


def _tune(
    run: Run,
    stage: str,
    role: str,
    model: LanguageModel,
    train: Sequence[Demonstration],
    val: Sequence[Demonstration],
    settings: SftSettings,
) -> dict[str, Any]:
    """Train, if there is anything to train on, and save the model as `role`."""
    summary: dict[str, Any] = {"demonstrations": len(train), "steps": 0}
    if train:
        runtime = run.config.runtime
        trainer = SftTrainer(model, train, val, settings, derive_seed(run.config.seed, stage))
        checkpoints = Checkpoints(run.folder.checkpoints(stage), runtime.sft_checkpoint_every, runtime.keep_checkpoints)
        with logbook(run, stage) as book:
            summary |= asdict(fit(trainer, trainer.schedule, checkpoints, book))
    model.save(run.folder.model(role))
    remove(run.folder.checkpoints(stage))
    return summary
