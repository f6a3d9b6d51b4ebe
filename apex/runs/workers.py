"""A run's workers: the devices that it reserves, the actors that hold small parts, and the files that they see."""

from collections.abc import Callable, Collection
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from apex.cluster.actors import Actors, RemotePart
from apex.cluster.placement import Cluster
from apex.cluster.resource_request import ResourceRequest
from apex.config.schema import RuntimeConfig
from apex.core.hashing import digest
from apex.io.storage import link
from apex.runs.folder import RunFolder


class Workers:
    """The owner of a run's processes. Whatever starts one registers its end in `of_stage` or `of_run`."""

    def __init__(self, runtime: RuntimeConfig, request: ResourceRequest, shared: RunFolder, closing: ExitStack) -> None:
        """`shared` is the folder that all of a cluster's nodes see."""
        self._on_cluster = bool(runtime.address)
        self._shared = shared
        self.cluster = Cluster(runtime, request, closing.enter_context(ExitStack()))
        self.of_run = closing.enter_context(ExitStack())  # Engines and pools close before Ray does.
        self.of_stage = closing.enter_context(ExitStack())
        self._actors: dict[str, Actors] = {}
        closing.callback(self.end_stage)

    def as_remote_actor(self, name: str, new: Callable[[], Any], methods: Collection[str], local: Any = None) -> Any:
        """Return the part that `new` builds. On a cluster, a worker runs these methods of it, and `local` the rest."""
        if not self._on_cluster:
            return new() if local is None else local
        actors = self._actors.setdefault(name, Actors(new, lambda: [self.cluster.placement().helper]))
        return RemotePart(actors, methods, local)

    def visible(self, name: str | Path) -> str:
        """Return a model's name or folder in a form that every node can open."""
        path = Path(name).absolute()
        if not self._on_cluster or not path.is_dir() or path.is_relative_to(self._shared.path):
            return str(name)
        if not (shared := self._shared.scratch / digest(str(path))).exists():
            link(path, shared)
        return str(shared)

    @property
    def busy_seconds(self) -> float:
        """How long the actors that hold small parts have worked."""
        return sum(actors.busy_seconds for actors in self._actors.values())

    def end_stage(self) -> None:
        """Free what lasts only for a stage: the open engine, and the actors that hold small parts."""
        self.of_stage.close()
        for actors in self._actors.values():
            actors.close()

    def start_over(self) -> None:
        """Give up every worker, and ask the cluster for new ones."""
        self.end_stage()
        self.of_run.close()
        self.cluster.start_over()
