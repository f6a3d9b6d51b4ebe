"""Training one model for a stage: in this process, or on a team of workers."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

from apex.core.storage import explaining_a_full_disk
from apex.models import LanguageModel, Tuning
from apex.runs.logbook import logbook
from apex.runs.pipeline import Run
from apex.runs.schema import RuntimeConfig
from apex.training import Checkpoints, fit
from apex.training.loop import Observer
from apex.training.publishing import save_trained
from apex.training.team import Team


@dataclass(frozen=True)
class Fitting:
    stage: str
    start: str
    """The model to begin with."""
    role: str
    """Under which it is saved."""
    tuning: Tuning
    checkpoint_every: int
    trainer: Callable[..., Any]
    """Makes the trainer from `model`, `team`, and what `train` is given to host. It is sent to the workers."""

    def train(self, run: Run, model: LanguageModel | None = None, **hosted: Any) -> dict[str, Any]:
        """`model` is `start`, if that is loaded here already. `hosted` stay in this process."""
        folder, cluster = run.folder, run.parts.cluster
        paths = (run.parts.visible(self.start), folder.checkpoints(self.stage), folder.model(self.role))
        work = partial(self._fit, run.config.runtime, *paths)
        with logbook(run, self.stage) as book:
            if not cluster.demand.trainers:
                return work(model, book, **hosted)
            seats = cluster.seats()
            from apex.runs.ray_train import on_workers

            return dict(on_workers(partial(work, None), hosted | {"book": book}, seats, folder.scratch / "ray_train"))

    def _fit(
        self,
        runtime: RuntimeConfig,
        start: str,
        checkpoints: Path,
        target: Path,
        model: LanguageModel | None,
        book: Observer,
        **hosted: Any,
    ) -> dict[str, Any]:
        def untrained() -> LanguageModel:
            fresh = LanguageModel.load(start, "cpu")
            fresh.tune(self.tuning)
            return fresh

        with explaining_a_full_disk(target):
            team, model = _team(runtime), model or LanguageModel.load(start, runtime.device, False, runtime.precision)
            trainer = self.trainer(model=model, team=team, **hosted)
            kept = Checkpoints(checkpoints, self.checkpoint_every, runtime.keep_checkpoints, team)
            outcome = fit(trainer, trainer.schedule, kept, book if team.leads else None)
            save_trained(model, target, team, untrained)
        return asdict(outcome)


def keep_as_it_is(run: Run, start: str, role: str) -> dict[str, Any]:
    LanguageModel.load(start, "cpu").save(run.folder.model(role))
    return {"steps": 0}


def _team(runtime: RuntimeConfig) -> Team:
    if not runtime.trainers:
        return Team(runtime.activation_checkpointing)
    from apex.training.distributed import TorchTeam

    return TorchTeam(runtime.strategy, runtime.activation_checkpointing)
