"""Where a stage's metrics go besides `metrics.jsonl`: TensorBoard, and Weights & Biases."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import Any

from apex.core import InputError
from apex.core.hashing import digest
from apex.runs.compose import flatten
from apex.runs.folder import fixed_settings
from apex.runs.pipeline import Run

Logger = Callable[[int, Mapping[str, float]], None]


def open_loggers(run: Run, stage: str, after_step: int, closing: ExitStack) -> list[Logger]:
    loggers = [_tensorboard(run, stage, after_step, closing)] if run.config.logging.tensorboard else []
    return loggers if run.config.logging.wandb is None else [*loggers, _wandb(run, stage, closing)]


def log_results(run: Run, stage: str, sets: Mapping[str, Any]) -> None:
    if run.config.logging.wandb is not None:
        with ExitStack() as closing:
            _wandb(run, stage, closing)(
                0, {key.replace(".", "/"): v for key, v in flatten(sets) if isinstance(v, float)}
            )


def _tensorboard(run: Run, stage: str, after_step: int, closing: ExitStack) -> Logger:
    from torch.utils.tensorboard import SummaryWriter

    writer = closing.enter_context(SummaryWriter(str(run.folder.tensorboard(stage)), purge_step=after_step + 1))

    def record(step: int, metrics: Mapping[str, float]) -> None:
        for key, value in metrics.items():
            writer.add_scalar(key, value, step)

    return record


def _wandb(run: Run, stage: str, closing: ExitStack) -> Logger:
    """All stages of a run folder write to one W&B run, each under its own name and against its own steps."""
    import wandb

    path = run.folder.path
    options: dict[str, Any] = {"project": "apex-searcher", "name": path.name, "dir": str(path), "config": run.values}
    options |= {"id": digest([str(path), fixed_settings(run.values)]), "resume": "allow"} | (
        run.config.logging.wandb or {}
    )
    try:
        opened = wandb.init(**options)
    except (wandb.Error, TypeError, ValueError) as error:
        raise InputError(f"logging.wandb: {error}; mend it, or set logging.wandb=null, and run again") from error
    closing.enter_context(opened)
    opened.define_metric(f"{stage}/*", step_metric=f"{stage}/step")
    return lambda step, metrics: opened.log({f"{stage}/{key}": v for key, v in {"step": step, **metrics}.items()})
