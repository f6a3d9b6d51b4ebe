"""A run's share of Ray: one placement group, taken whole or not at all, so that runs cannot deadlock each other."""

import logging
import threading
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import Any

from apex.cluster.ray_runtime import joined, local_ray
from apex.cluster.resource_request import ResourceRequest
from apex.config.schema import RuntimeConfig
from apex.core.errors import require
from apex.core.worker_spec import WorkerSpec

log = logging.getLogger(__name__)
_HELD, _LEFT = 0.99, 0.01
"""Ray Train makes a placement group of its own, and gets what we leave of a trainer's GPU. We hold nearly all of it,
since Ray picks a node by the sum of its free GPUs. These are Ray's books, and limit no memory."""
_TICKET = 0.001
_WATCH_SECONDS = 1.0


@dataclass(frozen=True)
class Placement:
    trainer: WorkerSpec
    """Its options are those of Ray Train's `ScalingConfig`."""
    engines: list[WorkerSpec]
    actors: list[WorkerSpec]
    one_machine: bool


class Cluster:
    """Ray starts, and devices are taken, only when first needed."""

    def __init__(self, runtime: RuntimeConfig, request: ResourceRequest, closing: ExitStack) -> None:
        self._runtime, self.request, self._closing = runtime, request, closing
        self._held, self._placement = ExitStack(), list[Placement]()
        self._kind, self._has_lost = "", False

    def connect(self) -> str:
        """Returns what a device is here: GPU or CPU."""
        if not self._kind:
            runtime = self._runtime
            self._closing.enter_context(joined(runtime.address) if runtime.address else local_ray())
            self._closing.enter_context(self._held)
            import ray

            has_gpus = runtime.device == "auto" and ray.cluster_resources().get("GPU")
            self._kind = "GPU" if has_gpus or runtime.device == "cuda" else "CPU"
        return self._kind

    def available(self) -> int:
        kind = self.connect()
        import ray

        return int(ray.cluster_resources().get(kind, 0))

    def check(self, runs: int = 1) -> None:
        self.request.check(self.available(), self.connect(), runs)

    def placement(self) -> Placement:
        if not self._placement:
            self._placement.append(self._place(*self._reserve()))
        return self._placement[0]

    def start_over(self) -> None:
        """After a loss. If the nodes do not come back in time, the next seats are fewer."""
        self._held.close()
        self._placement.clear()
        self._has_lost = True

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
                f"{request.arithmetic(kind)}, and after {seconds:g} s other jobs still leave "
                f"{ray.available_resources().get(kind, 0):g} of {left} free; raise runtime.wait_seconds, or try later",
            )
            request = self.request = request.within(left)
            request.check(left, kind)
            log.warning("going on with fewer workers: %s", request.arithmetic(kind))

    def _place(self, group: Any, request: ResourceRequest) -> Placement:
        import ray
        import torch
        from ray.util import placement_group_table
        from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

        nodes, gpus = placement_group_table(group)["bundles_to_node_id"], self._kind == "GPU"
        known = {node["NodeID"]: node for node in ray.nodes()}

        def threads(device: int, alike: list[int]) -> int:
            """Processes of one kind work at the same time, and split what the run has of their node's cores."""
            node, beside = known[nodes[device]]["Resources"], sum(nodes[other] == nodes[device] for other in alike)
            share = list(nodes.values()).count(nodes[device]) / node[self._kind]
            cores = node.get("CPU", 1) * share if self._runtime.address else torch.get_num_threads()
            return max(1, int(cores / beside))

        def places(devices: list[int]) -> list[WorkerSpec]:
            ticket = {"num_gpus" if gpus else "num_cpus": _TICKET}
            ways = [PlacementGroupSchedulingStrategy(group, device) for device in devices]
            pairs = zip(devices, ways, strict=True)
            return [
                WorkerSpec(threads(device, devices), ticket | {"scheduling_strategy": way}) for device, way in pairs
            ]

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
        return Placement(trainer, places(engines), places(actors), len(machines) == 1)


def _give_up_if_broken(group: Any, stop: threading.Event) -> None:
    """Calls to an actor whose node is gone would wait for ever for another. Without the group, they fail."""
    from ray.util import placement_group_table, remove_placement_group

    with suppress(Exception):  # Ray may be shutting down.
        while not stop.wait(_WATCH_SECONDS):
            if placement_group_table(group)["state"] == "RESCHEDULING":
                remove_placement_group(group)
