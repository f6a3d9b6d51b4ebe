"""`rl.overlap`: each batch trains while the next is sampled, so that the engines and the trainers work at once."""

import time
from concurrent.futures import Future
from dataclasses import asdict, replace
from functools import partial
from typing import Any

from apex.core.background import in_background
from apex.rl.loop import RlLoop
from apex.rl.records import Batch


class OverlappedLoop(RlLoop):
    """The same loop, with its sampling a step ahead. The engines need their own copy of the weights.

    Between two steps nothing is running, and one batch waits. A checkpoint holds that batch, since it holds no copy of
    the older weights that sampled it.
    """

    _waiting: Batch | None = None
    _training: Future[tuple[dict[str, float], float]] | None = None

    def step(self, step: int) -> dict[str, float]:
        if self._waiting is None:
            super().step(step)  # With no update running, this only samples.
        assert self._waiting
        self._training = in_background(partial(self._train, self._waiting, step))
        self._waiting = None
        if step < self.settings.steps:
            return super().step(step + 1)
        metrics = self._join()
        self.engines.sync_weights(self.learner)
        return metrics

    def update(self, batch: Batch) -> dict[str, float]:
        """Keep the batch for the next step, and wait for the update that is running."""
        self._waiting = batch
        return self._join()

    def snapshot(self) -> dict[str, Any]:
        return super().snapshot() | {"ahead": asdict(self._waiting) if self._waiting else None}

    def restore(self, snapshot: dict[str, Any]) -> None:
        super().restore(snapshot)
        if snapshot.get("ahead"):
            self._waiting = Batch.from_json(snapshot["ahead"], self.settings.temperature)

    def _train(self, batch: Batch, step: int) -> tuple[dict[str, float], float]:
        started = time.perf_counter()
        metrics = super().update(replace(batch, step=step))
        ended = time.perf_counter()
        return metrics | {"time/update": ended - started}, ended

    def _join(self) -> dict[str, float]:
        if self._training is None:
            return {}
        sampled = time.perf_counter()
        metrics, trained = self._training.result()
        self._training = None
        return metrics | {"time/wait": max(0.0, sampled - trained)}
