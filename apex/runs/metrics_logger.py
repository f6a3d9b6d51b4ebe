"""Writing a training stage's metrics to `metrics.jsonl`, the other loggers and the progress line."""

import json
import logging
import math
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager

from apex.analysis.trouble import present_troubles, troubles
from apex.core.progress import Report, progress
from apex.io.storage import write_jsonl
from apex.runs.loggers import Logger, open_loggers
from apex.runs.stage import Run

log = logging.getLogger(__name__)
_SHOWN = ("loss", "reward", "format_rate", "val_score")


class MetricsLogger:
    """The `Observer` of one training stage, which sends each step's metrics wherever the config asks."""

    def __init__(self, run: Run, stage: str, report: Report, closing: ExitStack) -> None:
        self._run, self._stage, self._report, self._closing = run, stage, report, closing
        self._loggers: list[Logger] = []
        self._latest: dict[str, float] = {}

    def begin(self, after_step: int, total_steps: int) -> None:
        """Drop what an earlier try logged past `after_step`, and open the other loggers."""
        self._busy = self._busy_seconds()
        self._total, folder = total_steps, self._run.folder
        kept = [line for line in folder.read_metrics() if line["stage"] != self._stage or line["step"] <= after_step]
        write_jsonl(folder.metrics, kept)
        self._loggers = open_loggers(self._run, self._stage, after_step, self._closing)
        self._lines = [line for line in kept if line["stage"] == self._stage]
        self._flagged = set(troubles(self._lines))
        self._report(max(after_step, 0), total_steps, "")

    def record(self, step: int, metrics: Mapping[str, float]) -> None:
        """Log one step. A metric that is not finite is null in `metrics.jsonl`, and is left out elsewhere."""
        metrics = {**metrics, **self._idle_share(metrics)}
        finite = {key: value for key, value in metrics.items() if math.isfinite(value)}
        with self._run.folder.metrics.open("a", encoding="utf-8") as file:
            file.write(json.dumps({"stage": self._stage, "step": step, **dict.fromkeys(metrics), **finite}) + "\n")
        for logger in self._loggers:
            logger(step, finite)
        self._lines.append({"step": step, **finite})
        for kind, message in present_troubles(self._lines).items() if "tied_groups" in finite else ():
            if kind not in self._flagged:
                self._flagged.add(kind)
                log.warning("%s: %s", self._stage, message, extra={"in_metrics": True})
        self._latest |= finite
        self._report(step, self._total, "  ".join(f"{k} {self._latest[k]:.3f}" for k in _SHOWN if k in self._latest))

    def _busy_seconds(self) -> float:
        """Return how long the open engine, the pool and the other actors have worked, summed over their devices."""
        resources = self._run.resources
        spanning = getattr(resources.engines.current, "actors", None), resources.pool.current
        seconds: float = sum(getattr(each, "busy_seconds", 0.0) for each in spanning)
        return resources.workers.cluster.request.width * seconds + resources.workers.busy_seconds

    def _idle_share(self, metrics: Mapping[str, float]) -> dict[str, float]:
        """Return the share of an RL step in which the run's devices did no work, if trainers hold any."""
        cluster = self._run.resources.workers.cluster
        before, self._busy = self._busy, self._busy_seconds()
        if not cluster.request.trainers or "time/update" not in metrics:
            return {}
        busy = self._busy - before + cluster.request.trainers * metrics["time/update"]
        return {"idle_share": max(0.0, 1 - busy / (cluster.placement().devices * metrics["seconds"]))}


@contextmanager
def metrics_logger(run: Run, stage: str) -> Iterator[MetricsLogger]:
    """Open a stage's `MetricsLogger`, with a progress line."""
    with progress(stage) as report, ExitStack() as closing:
        yield MetricsLogger(run, stage, report, closing)
