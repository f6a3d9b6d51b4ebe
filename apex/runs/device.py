"""Finding the device on which a run's models compute, and the precision that `auto` stands for there."""

from dataclasses import dataclass

import torch

from apex.cluster.actors import Actors
from apex.cluster.placement import Cluster
from apex.config.schema import Config, RuntimeConfig
from apex.models.language_model import Precision
from apex.models.loading import has_bfloat16, pick_device


@dataclass(frozen=True)
class Device:
    """A device's name, and the precision that suits it."""

    name: str
    precision: Precision


class _Probe:
    def look(self, name: str) -> Device:
        device = pick_device(name)
        title = "CPU" if device.type == "cpu" else f"GPU ({torch.cuda.get_device_name(device)})"
        return Device(title, "bfloat16" if has_bfloat16(device) else "float32")


def find_device(runtime: RuntimeConfig, cluster: Cluster) -> Device:
    """Return this machine's device or, on a cluster, a worker's, since the driver's node may have no GPU."""
    if not runtime.address:
        return _Probe().look(runtime.device)
    if cluster.connect() == "CPU":
        return Device("the cluster's CPUs", "float32")
    worker = Actors(_Probe, lambda: [cluster.placement().helper])
    try:
        device: Device = worker.call("look", [(runtime.device,)])[0]
    finally:
        worker.close()
    return Device(f"the cluster's {device.name}", device.precision)


def on_gpus(runtime: RuntimeConfig) -> bool:
    """Whether the run's models are likely to be on GPUs. Nothing is started to find out."""
    return runtime.device != "cpu" if runtime.address else pick_device(runtime.device).type != "cpu"


def batch_questions(config: Config) -> int:
    """Return how many questions are answered at once."""
    return config.evaluation.batch_questions or (2048 if on_gpus(config.runtime) else 256)
