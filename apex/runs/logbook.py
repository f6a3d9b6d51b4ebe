"""`metrics.jsonl`, TensorBoard and the progress line of one training stage."""

import json
import math
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from apex.core.storage import write_jsonl
from apex.runs.folder import RunFolder
from apex.runs.progress import Report, progress

_SHOWN = ("loss", "reward", "format_rate", "val_score")


def read_metrics(path: Path) -> list[dict[str, Any]]:
    """Whole lines only: a kill can leave half of one at the end."""
    return [json.loads(line) for line in path.read_bytes().split(b"\n")[:-1]] if path.exists() else []


class Logbook:
    def __init__(self, folder: RunFolder, stage: str, tensorboard: bool, report: Report, closing: ExitStack) -> None:
        self._folder, self._stage, self._report, self._closing = folder, stage, report, closing
        self._tensorboard = tensorboard
        self._writer: Any = None
        self._latest: dict[str, float] = {}

    def begin(self, after_step: int, total_steps: int) -> None:
        self._total = total_steps
        lines = read_metrics(self._folder.metrics)
        write_jsonl(self._folder.metrics, [x for x in lines if x["stage"] != self._stage or x["step"] <= after_step])
        if self._tensorboard:
            from torch.utils.tensorboard import SummaryWriter

            writer = SummaryWriter(str(self._folder.path / "tensorboard" / self._stage), purge_step=after_step + 1)
            self._writer = self._closing.enter_context(writer)

    def record(self, step: int, metrics: Mapping[str, float]) -> None:
        finite = {key: value for key, value in metrics.items() if math.isfinite(value)}
        with self._folder.metrics.open("a", encoding="utf-8") as file:
            file.write(json.dumps({"stage": self._stage, "step": step, **dict.fromkeys(metrics), **finite}) + "\n")
        for key, value in finite.items() if self._writer else ():
            self._writer.add_scalar(key, value, step)
        self._latest |= finite
        self._report(step, self._total, "  ".join(f"{k} {self._latest[k]:.3f}" for k in _SHOWN if k in self._latest))


@contextmanager
def logbook(folder: RunFolder, stage: str, tensorboard: bool) -> Iterator[Logbook]:
    with progress(stage) as report, ExitStack() as closing:
        yield Logbook(folder, stage, tensorboard, report, closing)
