"""The processes that train one model. Each runs the same loop on the same batch, and computes a share of it."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from torch import Tensor

from apex.models import LanguageModel
from apex.models.blocks import checkpoint_activations
from apex.models.logprobs import Scorer

T = TypeVar("T")


class DistributedContext:
    """A team of one. `TorchDistributed` has more, all of whom must call the same methods in the same order."""

    rank = 0
    size = 1
    is_main = True
    """Whether this is the member that samples, logs and writes."""
    group: Any = None
    """torch's process group, for Python objects and CPU tensors."""

    def __init__(self, activation_checkpointing: bool = False) -> None:
        self.activation_checkpointing = activation_checkpointing

    def prepare(self, model: LanguageModel) -> None:
        """Call it once the trainable weights are chosen, and before an optimizer takes hold of them."""
        if self.activation_checkpointing:
            checkpoint_activations(model.network)

    def scorer(self, scorer: Scorer) -> Scorer:
        """One whose micro-batches are this member's share, and whose gradients add up over the team."""
        return scorer

    def passes(self, batches: Sequence[T]) -> Iterator[T]:
        """The micro-batches of one update. Run each one forward and backward before taking the next."""
        return iter(batches)

    def sum(self, values: Tensor) -> Tensor:
        return values

    def all_gather(self, value: T) -> list[T]:
        """Every member gives a value, and all get every one, in the order of their ranks."""
        return [value]

    def from_main(self, compute: Callable[[], T]) -> T:
        """Only the leader computes, and all get its result."""
        return compute()
