"""Running one function on every training worker, with Ray Train. Import it only once Ray is up."""

import os
import tempfile
from collections.abc import Callable, Mapping
from concurrent.futures import wait
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
import torch.distributed as dist
from ray.train import FailureConfig, LoggingConfig, RunConfig, ScalingConfig
from ray.train.backend import Backend
from ray.train.torch import TorchConfig, TorchTrainer

from apex.cluster.driver_proxy import DriverProxy
from apex.core import InputError
from apex.core.background import in_background
from apex.core.progress import log_to_stderr
from apex.core.worker_spec import WorkerSpec
from apex.io.storage import remove

if TYPE_CHECKING:  # Ray Train's controller imports this file, and should not have to wait for transformers.
    from apex.cluster.placement import Placement

_STOP_SECONDS = 60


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


def on_workers(work: Callable[..., Any], hosted: Mapping[str, Any], placement: "Placement", folder: Path) -> Any:
    """Run `work` on every worker, and return rank 0's result.

    `work` gets a proxy for each of `hosted`, which stay in the driver. `folder` is scratch space that all nodes see.
    """
    os.environ.setdefault("RAY_TRAIN_ENABLE_PREEMPTION_WATCHER", "0")  # A preempted node is a lost node like any other.
    proxy = DriverProxy(hosted)
    with tempfile.TemporaryDirectory(prefix="apex-workers-") as rendezvous:
        trainer = _Trainer(
            partial(_work, partial(work, **proxy.proxies), placement.trainer, rendezvous),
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
        try:
            proxy.serve(job)
            return job.result().return_value
        except Exception as error:
            wait([job], _STOP_SECONDS)
            failures = getattr(error, "worker_failures", {}).values()
            raise next((each for each in failures if isinstance(each, InputError)), error) from None
        finally:
            remove(folder)


def _work(work: Callable[[], Any], worker: WorkerSpec, rendezvous: str, config: Mapping[str, Any]) -> Any:
    import ray.train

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
    return work()
