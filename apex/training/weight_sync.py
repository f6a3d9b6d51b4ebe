"""Sends a model's new weights to the engine that samples for it, and to the folder of the trained model."""

from collections.abc import Callable, Iterable
from pathlib import Path

import torch
from torch import Tensor

from apex.core import UpdatableEngine
from apex.io.storage import remove
from apex.models import LanguageModel
from apex.models.updates import write_update
from apex.training.distributed_context import DistributedContext
from apex.training.shards import whole


class WeightSync:
    """A callable that updates an engine's copy of the model.

    A whole model travels in memory if the engine has `load_weights`. Adapters go as files in `folder`, which both see.
    """

    def __init__(
        self, model: LanguageModel, engine: UpdatableEngine, folder: Path, workers: DistributedContext | None = None
    ) -> None:
        self._model, self._engine, self._folder, self._workers = model, engine, folder, workers or DistributedContext()
        self._version = 0

    def __call__(self) -> None:
        """Send the present weights to the engine, which must be idle."""
        model = self._model
        named = model.trainable().items() if model.has_adapters else model.network.named_parameters()
        weights = _gathered(named, model.dtype, self._workers)
        torch.cuda.empty_cache()  # The engine wakes on this GPU next.
        if self._workers.is_main and hasattr(self._engine, "load_weights") and not model.has_adapters:
            self._engine.load_weights(weights)
        elif self._workers.is_main:
            self._version += 1
            remove(self._folder)
            write_update(model, weights, path := self._folder / str(self._version))
            self._engine.update(path)


def save_trained(
    model: LanguageModel, folder: Path, workers: DistributedContext, untrained: Callable[[], LanguageModel]
) -> None:
    """Save a trained model, in the precision in which it computes.

    Shards are put together in `untrained()`, a fresh model with the same trainable weights.
    """
    weights, dtype = model.trainable(), model.dtype
    if any(hasattr(weight, "full_tensor") for weight in weights.values()):
        gathered = _gathered(weights.items(), torch.float32, workers)
        if workers.is_main:
            model = untrained()
            model.network.load_state_dict(gathered, strict=False)
    workers.from_main(lambda: model.save(folder, dtype))


@torch.no_grad()
def _gathered(
    named: Iterable[tuple[str, Tensor]], dtype: torch.dtype, workers: DistributedContext
) -> dict[str, Tensor]:
    """Gather the weights on the CPU of rank 0, one at a time. Other ranks get none."""
    weights = ((name, whole(weight.detach())) for name, weight in named)
    return {name: weight.to("cpu", dtype) for name, weight in weights if workers.is_main}
