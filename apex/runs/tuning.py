"""What the stages that train on fixed data have in common: choosing questions, training, and sampling eval."""

import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from random import Random
from typing import Any, TypeVar

import numpy as np

from apex.core import Example
from apex.io.storage import remove
from apex.models import Tuning
from apex.runs.stage import Run
from apex.runs.train_job import MIN_VAL_QUESTIONS, TrainJob, copy_model
from apex.training import Demonstration, SftSettings, SftTrainer
from apex.training.loop import TrainerLearner

log = logging.getLogger(__name__)
T = TypeVar("T")


@dataclass(frozen=True)
class SftData:
    """A stage's SFT examples, for training and for validation."""

    train: list[Demonstration]
    val: list[Demonstration]
    counts: dict[str, int]
    """The numbers that go into the stage's summary."""


def training_share(run: Run, stage: str, examples: Sequence[Example], settings: SftSettings) -> list[Example]:
    """Return a random `settings.share` of the examples, in their own order, or none if there are no epochs."""
    order = np.random.default_rng(run.seed(stage, "share")).permutation(len(examples))
    chosen = order[: math.ceil(settings.share * len(examples)) if settings.epochs else 0]
    if settings.epochs and not examples:
        log.warning("%s: no training question has the labels that it needs, so the model is kept as it is", stage)
    return [examples[position] for position in sorted(chosen)]


def eval_questions(run: Run) -> list[Example]:
    """Return the questions of all the eval sets."""
    return [example for examples in run.data.evals.values() for example in examples]


def fixed_sample(items: Sequence[T], most: int) -> list[T]:
    """Return a sample that is the same under every seed, so that runs can be compared."""
    return Random(0).sample(items, min(len(items), most))


def fine_tune(
    run: Run,
    stage: str,
    start: str,
    role: str,
    train: Sequence[Demonstration],
    val: Sequence[Demonstration],
    settings: SftSettings,
) -> dict[str, Any]:
    """Fine-tune the model `start` on SFT examples, save it as `role`, and return a summary."""
    val_questions = min(len(val), len(run.data.val))
    if train and val_questions >= MIN_VAL_QUESTIONS and settings.patience and settings.validations_per_epoch:
        log.info("%s: stops once val no longer improves, so it may take far less than the time shown", stage)
    trainer = partial(SftTrainer, train=train, val=val, settings=settings) if train else None
    return {"demonstrations": len(train)} | train_model(
        run, stage, start, role, settings.tuning, trainer, val_questions
    )


def train_model(
    run: Run,
    stage: str,
    start: str,
    role: str,
    tuning: Tuning,
    trainer: Callable[..., Any] | None,
    val_questions: int | None = None,
) -> dict[str, Any]:
    """Train the model `start`, save it as `role`, remove the stage's checkpoints, and return a summary.

    `trainer` makes the trainer from `model`, `workers` and `seed`. If it is None, the model is saved as it is.
    `val_questions` is the number of questions that it validates on, if that is not all of `val`.
    """
    if trainer is None:
        summary = copy_model(run, start, role)
    else:
        seeded = partial(trainer, seed=run.seed(stage))
        val_questions = len(run.data.val) if val_questions is None else val_questions
        every = run.config.runtime.sft_checkpoint_every
        job = TrainJob(run, stage, start, role, tuning, every)
        with job.learner(partial(TrainerLearner, trainer=seeded)) as learner:
            summary = job.fit(learner, learner.schedule(), learner, val_questions)
    remove(run.folder.checkpoints(stage))
    return summary
