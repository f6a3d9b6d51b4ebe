"""Training one model for a stage. The loop is on the driver, and the learner is there or on Ray Train's workers."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import torch

from apex.config.schema import RuntimeConfig
from apex.core.protocols import let_sleep
from apex.core.termination import deferring_sigterm
from apex.models import LanguageModel, Tuning
from apex.models.adapters import find_adapter
from apex.models.loading import read_config
from apex.runs.metrics_logger import metrics_logger
from apex.runs.stage import Run
from apex.training import Checkpoints, Learner, Schedule, fit
from apex.training.distributed_context import DistributedContext
from apex.training.loop import Steps

L = TypeVar("L", bound=Learner)
NewLearner = Callable[[LanguageModel, Checkpoints, DistributedContext], L]
MIN_VAL_QUESTIONS = 20
"""A smaller `val` chooses no weights and stops no training: one question would move its score by over 5 points."""


@dataclass(frozen=True)
class TrainJob:
    """The training of one model, with checkpoints, resuming and metrics."""

    run: Run
    stage: str
    start: str
    """The model to begin with."""
    role: str
    """The name under which the trained model is saved."""
    tuning: Tuning
    checkpoint_every: int
    extensible: bool = False
    """Whether the last step's checkpoint is written, so that training can go on from it."""

    @contextmanager
    def learner(self, new: NewLearner[L]) -> Iterator[L]:
        """Load the model, and yield the learner that `new` makes of it: here, or on each training worker."""
        run, workers = self.run, self.run.resources.workers
        start, checkpoints = workers.visible(self.start), run.folder.checkpoints(self.stage)
        build = partial(_build, new, run.config.runtime, start, checkpoints, self.checkpoint_every, self.extensible)
        free_shared_gpus(run)
        if not workers.cluster.request.trainers:
            yield build()
            return
        placement = workers.cluster.placement()
        from apex.cluster.ray_train import on_workers

        with on_workers(build, placement, run.folder.scratch / "ray_train") as learner:
            yield learner

    def fit(self, steps: Steps, schedule: Schedule, learner: Learner, val_questions: int) -> dict[str, Any]:
        """Train, save the model, and return a summary. `val_questions` is the number that validation rests on."""
        schedule = replace(schedule, choose=val_questions >= MIN_VAL_QUESTIONS)
        with metrics_logger(self.run, self.stage) as observer, deferring_sigterm() as sigterm:
            outcome = fit(steps, schedule, learner, observer, sigterm.is_set)
            start = self.run.resources.workers.visible(self.start)
            learner.save_model(self.run.folder.model(self.role), start, self.tuning)
        return asdict(outcome)


def free_shared_gpus(run: Run) -> None:
    """Have the engines free the GPUs that training uses too. Each wakes at its next call."""
    if not run.resources.workers.cluster.request.apart:
        let_sleep(run.resources.engines.current)
        let_sleep(run.resources.pool.current)


def copy_model(run: Run, start: str, role: str) -> dict[str, Any]:
    """Save the model `start` untrained as `role`, and return the summary of no steps."""
    halved = read_config(start).dtype == torch.bfloat16 and not find_adapter(start)
    LanguageModel.load(start, "cpu").save(run.folder.model(role), torch.bfloat16 if halved else None)
    return {"steps": 0}


def _build(new: NewLearner[L], runtime: RuntimeConfig, start: str, folder: Path, every: int, extensible: bool) -> L:
    workers = DistributedContext(runtime.activation_checkpointing)
    if runtime.trainers:
        from apex.training.torch_distributed import TorchDistributed

        workers = TorchDistributed(runtime.strategy, runtime.activation_checkpointing)
    model = LanguageModel.load(start, runtime.device, False, runtime.precision)
    return new(model, Checkpoints(folder, every, runtime.keep_checkpoints, workers, extensible), workers)
