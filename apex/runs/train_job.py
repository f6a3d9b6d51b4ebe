"""Training one model for a stage, in the driver or on Ray Train workers."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from threading import Event
from typing import Any

import torch

from apex.config.schema import RuntimeConfig
from apex.core.termination import Terminated, deferring_sigterm
from apex.io.storage import explaining_a_full_disk
from apex.models import LanguageModel, Tuning
from apex.models.adapters import find_adapter
from apex.models.loading import read_config
from apex.runs.metrics_logger import metrics_logger
from apex.runs.stage import Run
from apex.training import Checkpoints, fit
from apex.training.distributed_context import DistributedContext
from apex.training.loop import Observer
from apex.training.weight_sync import save_trained

MIN_VAL_QUESTIONS = 20
"""A smaller `val` chooses no weights and stops no training: one question would move its score by over 5 points."""


@dataclass(frozen=True)
class TrainJob:
    """The training of one model, with checkpoints, resuming and metrics."""

    stage: str
    start: str
    """The model to begin with."""
    role: str
    """The name under which the trained model is saved."""
    tuning: Tuning
    checkpoint_every: int
    trainer: Callable[..., Any]
    """A function that makes the trainer from `model`, `workers` and `hosted`. It is sent to the workers."""
    extensible: bool = False
    """Whether the last step's checkpoint is written, so that training can go on from it."""
    val_questions: int = 0
    """The number of questions that its validation rests on."""

    def train(self, run: Run, model: LanguageModel | None = None, **hosted: Any) -> dict[str, Any]:
        """Train and save the model, and return a summary.

        `model` is `start`, if that is already loaded here. The `hosted` objects stay in the driver, and workers call
        them through proxies.
        """
        folder, cluster = run.folder, run.resources.cluster
        paths = (run.resources.visible(self.start), folder.checkpoints(self.stage), folder.model(self.role))
        work = partial(self._fit, run.config.runtime, *paths)
        run.resources.sleep()
        with metrics_logger(run, self.stage) as observer, deferring_sigterm() as sigterm:
            hosted |= {"observer": observer, "sigterm": sigterm}
            if not cluster.request.trainers:
                return work(model, **hosted)
            placement = cluster.placement()
            from apex.cluster.ray_train import on_workers

            return dict(on_workers(partial(work, None), hosted, placement, folder.scratch / "ray_train"))

    def _fit(
        self,
        runtime: RuntimeConfig,
        start: str,
        checkpoints: Path,
        target: Path,
        model: LanguageModel | None,
        observer: Observer,
        sigterm: Event,
        **hosted: Any,
    ) -> dict[str, Any]:
        def untrained() -> LanguageModel:
            fresh = LanguageModel.load(start, "cpu")
            fresh.tune(self.tuning)
            return fresh

        with explaining_a_full_disk(target), suppress(Terminated):  # The driver raises it again.
            workers = _workers(runtime)
            model = model or LanguageModel.load(start, runtime.device, False, runtime.precision)
            trainer = self.trainer(model=model, workers=workers, **hosted)
            kept = Checkpoints(checkpoints, self.checkpoint_every, runtime.keep_checkpoints, workers, self.extensible)
            must_stop = partial(workers.from_main, sigterm.is_set)
            schedule = replace(trainer.schedule, choose=self.val_questions >= MIN_VAL_QUESTIONS)
            outcome = fit(trainer, schedule, kept, observer if workers.is_main else None, must_stop)
            save_trained(model, target, workers, untrained)
            return asdict(outcome)
        return {}


def copy_model(run: Run, start: str, role: str) -> dict[str, Any]:
    """Save the model `start` untrained as `role`, and return the summary of no steps."""
    halved = read_config(start).dtype == torch.bfloat16 and not find_adapter(start)
    LanguageModel.load(start, "cpu").save(run.folder.model(role), torch.bfloat16 if halved else None)
    return {"steps": 0}


def _workers(runtime: RuntimeConfig) -> DistributedContext:
    if not runtime.trainers:
        return DistributedContext(runtime.activation_checkpointing)
    from apex.training.torch_distributed import TorchDistributed

    return TorchDistributed(runtime.strategy, runtime.activation_checkpointing)
