"""Where a stage's metrics go besides `metrics.jsonl`: TensorBoard, and Weights & Biases."""

import signal
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from apex.config.compose import flatten
from apex.config.redaction import redacted
from apex.core import InputError
from apex.core.hashing import digest
from apex.runs.folder import fixed_settings
from apex.runs.stage import Run

Logger = Callable[[int, Mapping[str, float]], None]
"""A function that takes a step and its metrics."""


def open_loggers(run: Run, stage: str, after_step: int, closing: ExitStack) -> list[Logger]:
    """Open the loggers that the config asks for. They stay open until `closing` ends."""
    folder = run.folder.tensorboard(stage)
    loggers = [tensorboard_logger(folder, after_step, closing)] if run.config.logging.tensorboard else []
    return loggers if run.config.logging.wandb is None else [*loggers, _wandb(run, stage, closing)]


def log_results(run: Run, stage: str, sets: Mapping[str, Any]) -> None:
    """Send the eval sets' scores to Weights & Biases, if the config asks for it."""
    if run.config.logging.wandb is not None:
        scores = {key.replace(".", "/"): value for key, value in flatten(sets) if isinstance(value, float)}
        with ExitStack() as closing:
            _wandb(run, stage, closing)(0, scores)


def tensorboard_logger(folder: Path, after_step: int, closing: ExitStack) -> Logger:
    """Open a logger to TensorBoard, which hides whatever an earlier try logged past `after_step`."""
    from torch.utils.tensorboard import SummaryWriter

    while any(folder.glob(f"events.out.tfevents.{int(time.time())}*")):
        time.sleep(0.05)  # TensorBoard orders the tries by their files' names, which tell the time in whole seconds.
    with _deferring_ctrl_c():
        writer = SummaryWriter(str(folder), purge_step=after_step + 1)
        closing.callback(_deferring_ctrl_c()(writer.close))

    @_deferring_ctrl_c()
    def record(step: int, metrics: Mapping[str, float]) -> None:
        for key, value in metrics.items():
            writer.add_scalar(key, value, step)
        writer.flush()

    return record


@contextmanager
def _deferring_ctrl_c() -> Iterator[None]:
    """Put off Ctrl-C until after the block. If it landed inside the writer's queue, closing the writer could hang."""
    usual, pressed = signal.getsignal(signal.SIGINT), list[int]()
    if threading.current_thread() is not threading.main_thread() or not callable(usual):
        yield
        return
    signal.signal(signal.SIGINT, lambda number, _: pressed.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, usual)
        if pressed:
            signal.raise_signal(signal.SIGINT)


def _wandb(run: Run, stage: str, closing: ExitStack) -> Logger:
    """Open a logger to the run folder's one W&B run, in which each stage has its own names and its own steps."""
    import wandb

    path = run.folder.path
    options: dict[str, Any] = {
        "project": "apex-searcher",
        "name": path.name,
        "dir": str(path),
        "config": redacted(run.values),
        "id": digest([str(path), fixed_settings(run.values)]),
        "resume": "allow",
    }
    try:
        opened = wandb.init(**options | (run.config.logging.wandb or {}))
    except (wandb.Error, TypeError, ValueError) as error:
        raise InputError(f"logging.wandb: {error}; fix it, or set logging.wandb=null, and run again") from error
    closing.enter_context(opened)
    opened.define_metric(f"{stage}/*", step_metric=f"{stage}/step")
    return lambda step, metrics: opened.log({f"{stage}/{key}": v for key, v in {"step": step, **metrics}.items()})
