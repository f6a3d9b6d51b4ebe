"""The processes that train one model. Each gets the same batch, and computes a share of it."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from torch import Tensor

from apex.models import LanguageModel
from apex.models.blocks import checkpoint_activations
from apex.models.logprobs import Scorer
from apex.models.memory import ModelSize, device_memory

T = TypeVar("T")


class DistributedContext:
    """The context of a single worker. `TorchDistributed` has several, which must all make the same calls in order."""

    rank = 0
    size = 1
    is_main = True
    """Whether this is rank 0, the worker that writes files and answers the driver."""
    group: Any = None
    """torch's process group, for Python objects and CPU tensors."""

    def __init__(self, activation_checkpointing: bool = False) -> None:
        self.activation_checkpointing = activation_checkpointing

    def prepare(self, model: LanguageModel) -> None:
        """Set a model up for training. Call it after choosing the trainable weights, and before making an optimizer."""
        if self.activation_checkpointing:
            checkpoint_activations(model.network)

    def micro_batch_tokens(self, model: LanguageModel, given: int | None, on_a_cpu: int) -> int:
        """Return the budget of a micro-batch: the one given, or else one that suits every worker's device."""
        if given or model.device.type == "cpu":
            return given or on_a_cpu
        size, memory = ModelSize.of(model.network), device_memory(model.device)
        return min(self.all_gather(size.micro_batch_tokens(memory, self.activation_checkpointing)))

    def scorer(self, scorer: Scorer) -> Scorer:
        """Return a scorer whose micro-batches are this worker's share, and whose gradients add up over the workers."""
        return scorer

    def passes(self, batches: Sequence[T]) -> Iterator[T]:
        """Yield the micro-batches of one update. Run each one forward and backward before taking the next."""
        return iter(batches)

    def sum(self, values: Tensor) -> Tensor:
        """Return the sum of `values` over the workers."""
        return values

    def all_gather(self, value: T) -> list[T]:
        """Return every worker's value, in the order of their ranks."""
        return [value]

    def from_main(self, compute: Callable[[], T]) -> T:
        """Call `compute` on rank 0 only, and return its result on every worker."""
        return compute()
