"""Where a stage's metrics go besides `metrics.jsonl`: TensorBoard, and Weights & Biases."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack

from apex.core import InputError
from apex.core.hashing import digest
from apex.runs.pipeline import Run

Logger = Callable[[int, Mapping[str, float]], None]


def open_loggers(run: Run, stage: str, after_step: int, closing: ExitStack) -> list[Logger]:
    loggers = [_tensorboard(run, stage, after_step, closing)] if run.config.logging.tensorboard else []
    return loggers if run.config.logging.wandb is None else [*loggers, wandb_logger(run, stage, closing)]


def _tensorboard(run: Run, stage: str, after_step: int, closing: ExitStack) -> Logger:
    from torch.utils.tensorboard import SummaryWriter

    writer = closing.enter_context(SummaryWriter(str(run.folder.tensorboard(stage)), purge_step=after_step + 1))

    def record(step: int, metrics: Mapping[str, float]) -> None:
        for key, value in metrics.items():
            writer.add_scalar(key, value, step)

    return record


def wandb_logger(run: Run, stage: str, closing: ExitStack) -> Logger:
    """All stages of a run folder write to one W&B run, each under its own name and against its own steps."""
    import wandb

    path = run.folder.path
    ours = {"id": digest([str(path), run.keys.get("warm_start")]), "name": path.name, "dir": str(path)}
    try:
        opened = wandb.init(
            **{"project": "apex-searcher", "resume": "allow", "config": run.values}
            | ours
            | (run.config.logging.wandb or {})
        )
    except (wandb.Error, TypeError, ValueError) as error:
        raise InputError(f"logging.wandb: {error}; mend it, or set logging.wandb=null, and run again") from error
    closing.enter_context(opened)
    opened.define_metric(f"{stage}/*", step_metric=f"{stage}/step")
    return lambda step, metrics: opened.log({f"{stage}/{key}": v for key, v in {"step": step, **metrics}.items()})
