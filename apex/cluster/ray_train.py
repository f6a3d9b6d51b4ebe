"""Holding a learner on every training worker, which Ray Train starts. Import it only once Ray is up."""

import os
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, wait
from contextlib import contextmanager
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, cast

import ray
import torch
import torch.distributed as dist
from ray.train import FailureConfig, LoggingConfig, RunConfig, ScalingConfig
from ray.train.backend import Backend
from ray.train.torch import TorchConfig, TorchTrainer
from ray.util.queue import Queue

from apex.core import InputError
from apex.core.background import in_background
from apex.core.progress import log_to_stderr
from apex.core.worker_spec import WorkerSpec
from apex.io.storage import explaining_a_full_disk, remove

if TYPE_CHECKING:  # Ray Train's controller imports this file, and should not have to wait for transformers.
    from apex.cluster.placement import Placement

T = TypeVar("T")
_STOP_SECONDS = 60
_POLL_SECONDS = 0.2


class _Unconnected(Backend):  # type: ignore[misc]
    share_cuda_visible_devices = True


class _OnOneMachine(TorchConfig):  # type: ignore[misc]
    """A config whose workers meet through a file. Ray's own way, torch's TCP store, listens on every address."""

    backend_cls = _Unconnected


class _Trainer(TorchTrainer):  # type: ignore[misc]
    def _create_default_callbacks(self) -> list[Any]:
        """Leave out Ray's cleaner, which watches the run through the dashboard.

        With no dashboard, it warns every second and outlives a killed run. The placement group that it guards ends with
        the job anyway.
        """
        return [each for each in super()._create_default_callbacks() if "Cleaner" not in type(each).__name__]


@contextmanager
def on_workers(build: Callable[[], T], placement: "Placement", folder: Path) -> Iterator[T]:
    """Build an object on every training worker, and yield a stand-in for it.

    Each method that the driver calls on the stand-in runs on all the workers, and gives rank 0's result. `folder` is
    scratch space that all nodes see.
    """
    os.environ.setdefault("RAY_TRAIN_ENABLE_PREEMPTION_WATCHER", "0")  # A preempted node is a lost node like any other.
    here = {"num_cpus": 0, "label_selector": {"ray.io/node-id": ray.get_runtime_context().get_node_id()}}
    calls, results = Queue(actor_options=here), Queue(actor_options=here)
    with tempfile.TemporaryDirectory(prefix="apex-workers-") as rendezvous:
        trainer = _Trainer(
            partial(_serve, build, calls, results, placement.trainer, rendezvous, folder),
            torch_config=_OnOneMachine() if placement.one_machine else TorchConfig(),
            scaling_config=ScalingConfig(**placement.trainer.options),
            run_config=RunConfig(
                folder.name,
                str(folder.parent),
                # The stage is begun again instead, since after a lost node it needs a new placement.
                failure_config=FailureConfig(controller_failure_limit=0, max_preemption_failures=0),
                logging_config=LoggingConfig("CRITICAL"),
            ),
            train_loop_config={},
        )
        job = in_background(trainer.fit)  # On the main thread, Ray would turn Ctrl-C into exit status 0.
        group = _WorkerGroup(calls, results, job)
        try:
            yield cast(T, group)
        finally:
            if not group.is_busy:
                calls.put(None)
                wait([job], _STOP_SECONDS)
            for queue in (calls, results):  # A worker that is still busy fails when it next uses them.
                queue.shutdown(force=True)
            if not isinstance(sys.exception(), KeyboardInterrupt):
                wait([job], _STOP_SECONDS)
            remove(folder)


class _WorkerGroup:
    """The driver's stand-in for the object on the workers. Values travel as references, which a queue never opens."""

    def __init__(self, calls: Queue, results: Queue, job: Future[Any]) -> None:
        self._calls = calls
        self._results = results
        self._job = job
        self.is_busy = False

    def __getattr__(self, method: str) -> Callable[..., Any]:
        return partial(self._call, method)

    def _call(self, method: str, *arguments: Any) -> Any:
        self.is_busy = True
        self._calls.put([ray.put((method, arguments))])
        pending = self._results.actor.get.remote()
        while not ray.wait([pending], timeout=_POLL_SECONDS)[0]:
            if self._job.done() and (error := self._job.exception()):
                failures = getattr(error, "worker_failures", {}).values()
                raise next((failure for failure in failures if isinstance(failure, InputError)), error) from None
        self.is_busy = False
        return ray.get(ray.get(pending)[0])


def _serve(
    build: Callable[[], object],
    calls: Queue,
    results: Queue,
    worker: WorkerSpec,
    rendezvous: str,
    folder: Path,
    config: Mapping[str, Any],
) -> None:
    """Build the object on this worker, and carry out the driver's calls until it sends None."""
    from apex.models.worker import enter

    enter(worker)
    log_to_stderr()
    if not dist.is_initialized():
        context = ray.train.get_context()
        dist.init_process_group(
            "nccl" if worker.options["use_gpu"] and torch.cuda.is_available() else "gloo",
            f"file://{rendezvous}/store",
            rank=context.get_world_rank(),
            world_size=context.get_world_size(),
        )
    waiting = dist.new_group(backend="gloo", timeout=timedelta(days=1))  # NCCL would not wait while engines sample.
    served = build()
    while True:
        call: list[Any] = [None]
        if dist.get_rank() == 0 and (references := calls.get()):
            call = ray.get(references)
        dist.broadcast_object_list(call, 0, waiting)
        if call[0] is None:
            return
        method, arguments = call[0]
        with explaining_a_full_disk(folder.parent):
            result = getattr(served, method)(*arguments)
        if dist.get_rank() == 0:
            results.put([ray.put(result)])
