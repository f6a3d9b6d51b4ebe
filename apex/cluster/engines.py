"""Building an engine from its config node, in this process or in Ray actors."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from transformers import AutoConfig

from apex.config.targets import Factory, Spec, factory
from apex.core import Completion, Engine, InputError, Sampling, Vocabulary
from apex.core.protocols import run_check
from apex.core.worker_spec import RESTARTING, WorkerSpec
from apex.models import LanguageModel
from apex.models.language_model import Precision
from apex.models.loading import pretrained
from apex.models.worker import enter


@dataclass(frozen=True)
class EngineMaker:
    """A checked engine node that builds an engine over any model's folder.

    The engine gets those of `model` (loaded), `folder`, `lora_rank` and `sharers` that it takes and that its node does
    not set.
    """

    node: Factory
    takes: tuple[str, ...]
    device: str
    precision: Precision
    sharers: int = 1
    """How many models may be on its device at once."""

    @classmethod
    def of(cls, key: str, spec: Spec, device: str, precision: Precision) -> "EngineMaker":
        """Check an engine's node, and return its maker."""
        offered = tuple(name for name in ("model", "folder", "lora_rank", "sharers") if name not in spec)
        node = factory(key, spec, offered)
        takes = tuple(name for name in offered if node.takes(name))
        return cls(node, takes, device, precision)

    @property
    def runs_our_weights(self) -> bool:
        """Whether the engine runs the model that it is given, rather than being a server's client."""
        return "model" in self.takes or "folder" in self.takes

    @property
    def wraps_a_model(self) -> bool:
        """Whether it can sample from the very weights that are being trained."""
        return "model" in self.takes

    def check(self, folder: str, lora_rank: int = 0) -> None:
        """Let the engine refuse a bad setup, unless building it would load a model."""
        if not self.wraps_a_model:
            run_check(self(folder, lora_rank))

    def __call__(self, folder: str, lora_rank: int = 0) -> Engine:
        model = LanguageModel.load(folder, self.device, True, self.precision) if self.wraps_a_model else None
        offered = {"model": model, "folder": folder, "lora_rank": lora_rank, "sharers": self.sharers}
        engine: Engine = self.node(**{name: offered[name] for name in self.takes})
        return engine


def check_teacher(spec: Spec, key: str = "teacher") -> None:
    """Refuse a teacher that cannot be used. One that has no `check` is not built, since that may load a model."""
    node = factory(key, spec)
    if hasattr(node.target, "check"):
        node().check()
    elif isinstance(spec.get("model"), str):
        pretrained(AutoConfig, spec["model"])


class EngineActor:
    """A Ray actor that holds one copy of an engine, which it builds at the first call."""

    def __init__(self, new: Callable[[], Engine], worker: WorkerSpec) -> None:
        enter(worker)
        self._new, self._version = new, 0

    @cached_property
    def _engine(self) -> Any:
        return self._new()

    def call(self, version: int, weights: Path, method: str, *request: Any) -> Any:
        """Call a method of the engine. Every call names the weights, so that a restarted actor loads the latest."""
        if version != self._version:
            self._engine.update(weights)
            self._version = version
        return getattr(self._engine, method)(*request)


class RayEngine:
    """An engine whose copies run in Ray actors, and split each batch between them."""

    def __init__(self, new: Callable[[], Engine], vocabulary: Vocabulary, workers: Sequence[WorkerSpec]) -> None:
        import ray

        remote = ray.remote(num_cpus=0, **RESTARTING)(EngineActor)
        self._actors = [remote.options(**worker.options).remote(new, worker) for worker in workers]
        self.clip, self.can_write = vocabulary.clip, vocabulary.can_write
        self._version, self._weights = 0, Path()

    def generate(self, prompts: Sequence[str], sampling: Sampling, role: str = "") -> list[list[Completion]]:
        return self._spread(
            "generate", len(prompts), lambda at: (prompts[at], replace(sampling, first=sampling.first + at.start), role)
        )

    def score(self, prompts: Sequence[str], replies: Sequence[str], tokens: int | None = None) -> list[Completion]:
        return self._spread("score", len(prompts), lambda at: (prompts[at], replies[at], tokens))

    def update(self, folder: Path) -> None:
        self._version, self._weights = self._version + 1, folder

    def close(self) -> None:
        """End the actors."""
        import ray

        for actor in self._actors:
            ray.kill(actor)

    def _spread(self, method: str, count: int, request: Callable[[slice], tuple[Any, ...]]) -> list[Any]:
        import ray

        size = -(-count // len(self._actors)) or 1
        calls = [
            actor.call.remote(self._version, self._weights, method, *request(slice(at, at + size)))
            for actor, at in zip(self._actors, range(0, count, size), strict=False)
        ]
        try:
            return [item for part in ray.get(calls) for item in part]
        except ray.exceptions.RayTaskError as error:
            if isinstance(error.cause, InputError):
                raise error.cause from None
            raise
