"""Building an engine from its config node."""

from dataclasses import dataclass, replace

from transformers import AutoConfig

from apex.cluster.resource_request import ResourceRequest
from apex.config.targets import Factory, Spec, factory
from apex.core import Engine
from apex.core.errors import require
from apex.core.protocols import run_check
from apex.models import LanguageModel
from apex.models.language_model import Precision
from apex.models.loading import pretrained

_OFFERED = ("model", "folder", "lora_rank", "sharers", "tensor_parallel", "sleeps", "alone")


@dataclass(frozen=True)
class EngineMaker:
    """A checked engine node that builds an engine over any model's folder.

    The engine gets those of `model` (loaded), `folder`, `lora_rank`, `sharers`, `tensor_parallel`, `sleeps` and `alone`
    that it takes and that its node does not set.
    """

    node: Factory
    takes: tuple[str, ...]
    device: str
    precision: Precision
    sharers: int = 1
    """How many models may be on its device at once."""
    tensor_parallel: int = 1
    sleeps: bool = False
    """Whether it has a process to itself, on a device that training also uses."""
    alone: bool = False
    """Whether it has a process to itself."""

    @classmethod
    def of(cls, key: str, spec: Spec, device: str, precision: Precision) -> "EngineMaker":
        """Check an engine's node, and return its maker."""
        offered = tuple(name for name in _OFFERED if name not in spec)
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

    @property
    def loads_tensors(self) -> bool:
        """Whether it takes a whole model's new weights in memory."""
        return hasattr(self.node.target, "load_weights")

    def placed(self, request: ResourceRequest, in_an_actor: bool) -> "EngineMaker":
        """Return the maker of engines that share their devices as this request does."""
        splits = request.width == 1 or "tensor_parallel" in self.takes or not self.runs_our_weights
        require(splits, "runtime.tensor_parallel needs an engine that can span GPUs; add engine=vllm")
        sleeps = in_an_actor and not request.apart
        return replace(self, sharers=request.sharers, tensor_parallel=request.width, sleeps=sleeps, alone=in_an_actor)

    def check(self, folder: str, lora_rank: int = 0) -> None:
        """Let the engine refuse a bad setup, unless building it would load a model."""
        if not self.wraps_a_model:
            run_check(self(folder, lora_rank))

    def __call__(self, folder: str, lora_rank: int = 0) -> Engine:
        model = LanguageModel.load(folder, self.device, True, self.precision) if self.wraps_a_model else None
        offered = {"model": model, "folder": folder, "lora_rank": lora_rank, "sharers": self.sharers}
        offered |= {"tensor_parallel": self.tensor_parallel, "sleeps": self.sleeps, "alone": self.alone}
        engine: Engine = self.node(**{name: offered[name] for name in self.takes})
        return engine


def check_teacher(spec: Spec, key: str = "teacher") -> None:
    """Refuse a teacher that cannot be used. One that has no `check` is not built, since that may load a model."""
    node = factory(key, spec)
    if hasattr(node.target, "check"):
        node().check()
    elif isinstance(spec.get("model"), str):
        pretrained(AutoConfig, spec["model"])
