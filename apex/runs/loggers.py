"""Where a stage's metrics go besides `metrics.jsonl`: TensorBoard, and Weights & Biases."""

import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from apex.core import InputError
from apex.core.hashing import digest
from apex.runs.compose import flatten
from apex.runs.folder import fixed_settings
from apex.runs.pipeline import Run

Logger = Callable[[int, Mapping[str, float]], None]


def open_loggers(run: Run, stage: str, after_step: int, closing: ExitStack) -> list[Logger]:
    folder = run.folder.tensorboard(stage)
    loggers = [tensorboard_logger(folder, after_step, closing)] if run.config.logging.tensorboard else []
    return loggers if run.config.logging.wandb is None else [*loggers, _wandb(run, stage, closing)]


def log_results(run: Run, stage: str, sets: Mapping[str, Any]) -> None:
    if run.config.logging.wandb is not None:
        with ExitStack() as closing:
            _wandb(run, stage, closing)(
                0, {key.replace(".", "/"): v for key, v in flatten(sets) if isinstance(v, float)}
            )


def tensorboard_logger(folder: Path, after_step: int, closing: ExitStack) -> Logger:
    """Without `SummaryWriter`'s thread, whose queue hangs on closing if Ctrl-C lands inside it."""
    from tensorboard.compat.proto.event_pb2 import Event
    from tensorboard.summary.writer.record_writer import RecordWriter

    folder.mkdir(parents=True, exist_ok=True)
    writer = RecordWriter(closing.enter_context((folder / f"events.out.tfevents.{time.time_ns()}").open("wb")))

    def write(step: int, **fields: object) -> None:
        writer.write(Event(wall_time=time.time(), step=step, **fields).SerializeToString())
        writer.flush()

    write(after_step + 1, file_version="brain.Event:2")
    write(after_step + 1, session_log={"status": "START"})  # Hides what an earlier try logged from here on.
    return lambda step, metrics: write(
        step, summary={"value": [{"tag": key, "simple_value": value} for key, value in metrics.items()]}
    )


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
