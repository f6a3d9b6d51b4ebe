"""A run's engines: what makes each, and the one large engine that is open at a time."""

import logging
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import cast

from transformers import AutoConfig

from apex.cluster.engines import EngineMaker
from apex.cluster.ray_engine import RayEngine
from apex.config.schema import Config
from apex.core import Engine
from apex.core.errors import require
from apex.models.language_model import Precision
from apex.models.loading import pretrained
from apex.models.text import TextCodec
from apex.runs.device import find_device
from apex.runs.models import RunModels
from apex.runs.workers import Workers

log = logging.getLogger(__name__)
_TORCH = {"_target_": "apex.models.TorchEngine"}


def engine_makers(config: Config) -> tuple[EngineMaker, EngineMaker, EngineMaker]:
    """Check the engines' nodes, and return the makers of the planner's, the executor's and a small model's."""
    maker = partial(EngineMaker.of, device=config.runtime.device, precision=config.runtime.precision)
    executor = maker("engine", config.engine)
    require(
        executor.runs_our_weights or hasattr(executor.node.target, "score") or not config.executor.keep_last,
        "executor.keep_last needs log-probs, and this engine gives none; set executor.keep_last=0",
    )
    planner = maker("planner_engine", config.planner_engine or (config.engine if executor.runs_our_weights else _TORCH))
    return planner, executor, maker("engine", _TORCH)


def samples_in_place(config: Config, planner: EngineMaker) -> bool:
    """Whether RL can sample from the weights that it trains, and needs no copy of them."""
    return planner.wraps_a_model and not (config.runtime.trainers or config.rl.overlap or config.runtime.engines)


class RunEngines:
    """The makers of a run's engines, and the engine that is open."""

    def __init__(self, config: Config, models: RunModels, workers: Workers) -> None:
        self._runtime = config.runtime
        self._models = models
        self._workers = workers
        request = workers.cluster.request
        planner, executor, self.small = engine_makers(config)
        self.planner = planner.placed(request, in_an_actor=bool(request.engines))
        self.executor = executor.placed(request, in_an_actor=bool(request.actors))
        self.precision_setting = config.runtime.precision
        """`runtime.precision` as the user gave it, which may be `auto`."""
        self.current: Engine | None = None
        self._planning_role: str | None = None

    def choose_precision(self, earlier: str | None = None) -> Precision:
        """Say which device computes, and fix the precision of every model, wherever it is loaded.

        `auto` stands for the `earlier` precision of a run that resumes, and else for what suits the device.
        """
        device = find_device(self._runtime, self._workers.cluster)
        precision = self.small.precision
        if precision == "auto":
            precision = cast(Precision, earlier or device.precision)
        self.planner = replace(self.planner, precision=precision)
        self.executor = replace(self.executor, precision=precision)
        self.small = replace(self.small, precision=precision)
        log.info("device: %s, in %s", device.name, precision)
        return precision

    def check(self, role: str) -> None:
        """Refuse a model or a server that cannot answer as the planner or as the executor."""
        maker = self.planner if role == "planner" else self.executor
        name = str(self._models.for_engine(maker, role))
        if maker.runs_our_weights:
            log.info("%s: %s", role, name)
            pretrained(AutoConfig, name)
        maker.check(name)

    def open(self, maker: EngineMaker, name: str | Path, lora_rank: int = 0) -> Engine:
        """Open an engine over a model, and close the one before. It lasts until the end of the stage at most."""
        self.close()
        cluster = self._workers.cluster
        if cluster.request.engines and maker.runs_our_weights:
            new = partial(maker, self._workers.visible(name), lora_rank)
            self.current = RayEngine(new, TextCodec.load(str(name)), cluster.placement().engines)
        else:
            self.current = replace(maker, sleeps=False)(str(name), lora_rank)
        self._workers.of_stage.callback(self.close)
        return self.current

    def planning(self, role: str) -> Engine:
        """Return the planner's engine over the model of this role. It stays open until another engine opens."""
        if self.current is None or self._planning_role != role:
            self.current = self.open(self.planner, self._models.for_engine(self.planner, role))
            self._planning_role = role
        return self.current

    def close(self) -> None:
        """Free the engine that is open."""
        engine, self.current, self._planning_role = self.current, None, None
        if engine and hasattr(engine, "close"):
            engine.close()
