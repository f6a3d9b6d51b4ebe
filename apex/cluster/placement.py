"""Reserving a run's devices as one placement group, taken whole or not at all, so that runs cannot deadlock."""

import logging
import threading
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from typing import Any

from apex.cluster.ray_runtime import joined, local_ray
from apex.cluster.resource_request import ResourceRequest
from apex.config.schema import RuntimeConfig
from apex.core.errors import require
from apex.core.worker_spec import WorkerSpec
from apex.models.loading import ON_THE_CPU, pick_device

log = logging.getLogger(__name__)
_HELD, _LEFT = 0.99, 0.01
"""Ray Train makes a placement group of its own, and gets what we leave of a trainer's GPU. We hold nearly all of it,
since Ray picks a node by the sum of its free GPUs. These shares are only Ray's accounting, and limit no memory."""
_CLAIM = 0.001
"""The share of a device that an engine or an actor claims, so that Ray puts it there."""
_WATCH_SECONDS = 1.0


@dataclass(frozen=True)
class Placement:
    """The reserved devices, as a `WorkerSpec` for each process that Ray starts."""

    trainer: WorkerSpec
    """The spec that all trainers share. Its options are those of Ray Train's `ScalingConfig`."""
    engines: list[WorkerSpec]
    actors: list[WorkerSpec]
    one_machine: bool
    helper: WorkerSpec
    """The spec of an actor that holds a small part, such as a reward's encoders."""
    devices: int


class Cluster:
    """A run's connection to Ray. Ray starts, and devices are reserved, only when first needed."""

    def __init__(self, runtime: RuntimeConfig, request: ResourceRequest, closing: ExitStack) -> None:
        self._runtime, self.request, self._closing = runtime, request, closing
        self._held = ExitStack()
        self._placement: Placement | None = None
        self._kind, self._has_lost = "", False

    def connect(self) -> str:
        """Start or join Ray, once, and return what a device is there: GPU or CPU."""
        if not self._kind:
            runtime = self._runtime
            self._closing.enter_context(joined(runtime.address) if runtime.address else local_ray())
            self._closing.enter_context(self._held)
            import ray

            if runtime.address:
                on_gpus = runtime.device == "cuda" or (runtime.device == "auto" and ray.cluster_resources().get("GPU"))
            else:  # Ray also counts the GPUs that torch cannot use.
                on_gpus = pick_device(runtime.device).type == "cuda"
            self._kind = "GPU" if on_gpus else "CPU"
        return self._kind

    def available(self) -> int:
        """Return how many devices Ray has, whether they are free or not."""
        kind = self.connect()
        import ray

        return int(ray.cluster_resources().get(kind, 0))

    def check(self, runs: int = 1) -> None:
        """Refuse a request that Ray has too few devices for, with this many runs at once."""
        available, kind = self.available(), self.connect()
        require(
            available or kind == "CPU",
            "runtime.device=cuda needs GPUs, but no node of Ray's has one; start Ray where nvidia-smi finds them. "
            f"{ON_THE_CPU}",
        )
        self.request.check(available, kind, runs)

    def placement(self) -> Placement:
        """Reserve the devices, once, and return where each process goes."""
        if self._placement is None:
            self._placement = self._place(*self._reserve())
        return self._placement

    def start_over(self) -> None:
        """Give up the devices after a worker is lost. If its node is not back in time, fewer are reserved next."""
        self._held.close()
        self._placement, self._has_lost = None, True

    def _reserve(self) -> tuple[Any, ResourceRequest]:
        kind, request, seconds = self.connect(), self.request, self._runtime.wait_seconds
        import ray
        from ray.util import placement_group, remove_placement_group

        if not self._has_lost:
            self.check()
        while True:
            count = request.devices(self.available())
            sizes = [_HELD if kind == "GPU" and device < request.trainers else 1 for device in range(count)]
            group = placement_group([{kind: size} for size in sizes], "PACK")
            self._held.callback(remove_placement_group, group)
            if not group.wait(min(seconds, 5)):
                log.info("waiting up to %g s for %d %ss", seconds, count, kind)
            if group.wait(seconds):
                return group, request
            self._held.close()
            require(
                (left := self.available()) < count,
                f"{request.describe(kind)}, and after {seconds:g} s other jobs still leave "
                f"{ray.available_resources().get(kind, 0):g} of {left} free; raise runtime.wait_seconds, or try later",
            )
            request = self.request = request.within(left)
            request.check(left, kind)
            log.warning("going on with fewer workers: %s", request.describe(kind))

    def _place(self, group: Any, request: ResourceRequest) -> Placement:
        import ray
        import torch
        from ray.util import placement_group_table
        from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

        nodes, gpus = placement_group_table(group)["bundles_to_node_id"], self._kind == "GPU"
        known = {node["NodeID"]: node for node in ray.nodes()}

        def threads(device: int, alike: list[int]) -> int:
            """Return a process's threads. Those of one kind work at once, and split the run's cores on their node."""
            node, beside = known[nodes[device]]["Resources"], sum(nodes[other] == nodes[device] for other in alike)
            share = list(nodes.values()).count(nodes[device]) / node[self._kind]
            cores = node.get("CPU", 1) * share if self._runtime.address else torch.get_num_threads()
            return max(1, int(cores / beside))

        def on(device: int) -> dict[str, Any]:
            claim = "num_gpus" if gpus else "num_cpus"
            return {claim: _CLAIM, "scheduling_strategy": PlacementGroupSchedulingStrategy(group, device)}

        def spanning(first: int, alike: list[int]) -> WorkerSpec:
            """Return the spec of an engine or an actor. Ray shows it one GPU, so it is told of the others."""
            spec, span = WorkerSpec(threads(first, alike), on(first)), range(first, first + request.width)
            together = len({nodes[device] for device in span}) == 1
            require(together, f"runtime.tensor_parallel={request.width} spans two nodes; make it divide a node's GPUs")
            if len(span) == 1 or not gpus:
                return spec
            gpu_id = ray.remote(num_cpus=0)(lambda: str(ray.get_gpu_ids()[0]))
            visible = ",".join(ray.get([gpu_id.options(**on(device)).remote() for device in span]))
            return replace(spec, variables={**spec.variables, "CUDA_VISIBLE_DEVICES": visible})

        trainers, engines, actors = request.positions(len(nodes))
        scaling = {
            "num_workers": len(trainers),
            "use_gpu": gpus,
            "resources_per_worker": {"CPU": 0, "GPU": _LEFT} if gpus else {"CPU": 0, "memory": 2**20},
            "label_selector": [{"ray.io/node-id": nodes[device]} for device in trainers],
        }
        if self._runtime.address:
            self._held.callback((stop := threading.Event()).set)
            threading.Thread(target=_give_up_if_broken, args=(group, stop), daemon=True).start()
        trainer = WorkerSpec(min((threads(device, trainers) for device in trainers), default=1), scaling)
        machines = {node["NodeManagerAddress"] for node in known.values()}
        samplers, readers = ([spanning(first, alike) for first in alike] for alike in (engines, actors))
        helper = WorkerSpec(threads(last := len(nodes) - 1, [last]), on(last))
        return Placement(trainer, samplers, readers, len(machines) == 1, helper, len(nodes))


def _give_up_if_broken(group: Any, stop: threading.Event) -> None:
    """Remove the group once it loses a node, so that calls to that node's actors fail and do not wait for ever."""
    from ray.util import placement_group_table, remove_placement_group

    with suppress(Exception):  # Ray may be shutting down.
        while not stop.wait(_WATCH_SECONDS):
            if placement_group_table(group)["state"] == "RESCHEDULING":
                remove_placement_group(group)
