"""Trains one model on several workers, with torch's DDP or FSDP2."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from datetime import timedelta
from typing import Any, Literal, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import FSDPModule, MixedPrecisionPolicy, fully_shard
from torch.nn.parallel import DistributedDataParallel

from apex.core import Turn
from apex.models import LanguageModel
from apex.models.blocks import blocks_of
from apex.models.logprobs import Scorer, TokenScores
from apex.training.distributed_context import DistributedContext

T = TypeVar("T")
Strategy = Literal["ddp", "fsdp"]
_FILLER = Turn("", (0, 0), (0,))


class TorchDistributed(DistributedContext):
    """A `DistributedContext` whose workers are the processes of torch's default process group."""

    def __init__(self, strategy: Strategy, activation_checkpointing: bool = False) -> None:
        super().__init__(activation_checkpointing)
        self._strategy, self.rank, self.size = strategy, dist.get_rank(), dist.get_world_size()
        self.is_main = self.rank == 0
        # The others wait here while rank 0 writes a model, for longer than NCCL might allow.
        self.group = dist.new_group(backend="gloo", timeout=timedelta(days=1))
        self.roots: dict[LanguageModel, Any] = {}

    def prepare(self, model: LanguageModel) -> None:
        super().prepare(model)
        root: Any = _Root(model.network)
        if self._strategy == "fsdp":
            _shard(model, root, self.size)
        elif model.trainable():
            root = DistributedDataParallel(root, find_unused_parameters=True, gradient_as_bucket_view=True)
            root.broadcast_buffers = False
        self.roots[model] = root

    def scorer(self, scorer: Scorer) -> Scorer:
        return _SharedScorer(scorer, self)

    def passes(self, batches: Sequence[T]) -> Iterator[T]:
        """Yield the micro-batches. DDP syncs gradients in the last alone, and FSDP in each, to keep them sharded."""
        whole = next((root for root in self.roots.values() if isinstance(root, DistributedDataParallel)), None)
        for number, batch in enumerate(batches, 1):
            with whole.no_sync() if whole and number < len(batches) else nullcontext():
                yield batch

    def sum(self, values: Tensor) -> Tensor:
        total = values.to("cpu", copy=True)
        dist.all_reduce(total, group=self.group)
        return total

    def all_gather(self, value: T) -> list[T]:
        values = [value] * self.size
        dist.all_gather_object(values, value, self.group)
        return values

    def from_main(self, compute: Callable[[], T]) -> T:
        held: list[Any] = [compute() if self.is_main else None]
        dist.broadcast_object_list(held, 0, self.group)
        result: T = held[0]
        return result


class _Root(torch.nn.Module):
    """A module that runs a scorer in its forward pass, where DDP and FSDP hook in. A scorer calls the parts itself."""

    def __init__(self, network: torch.nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, score: Callable[[], TokenScores]) -> tuple[Tensor, Tensor]:
        scores = score()
        return scores.logprobs, scores.is_top


def _shard(model: LanguageModel, root: _Root, world_size: int) -> None:
    """Shard the network with FSDP, block by block.

    Every worker must gather the same units equally often. So what a scorer may call more or less often stays with the
    root: an encoder, the output layer, and the block that holds T5's position bias.
    """
    mesh = init_device_mesh(model.device.type, (world_size,))
    precision = MixedPrecisionPolicy(model.dtype, torch.float32, cast_forward_inputs=False)
    for block in blocks_of(model.network.get_decoder() if model.encoder_decoder else model.network):
        if not any(isinstance(module, torch.nn.Embedding) for module in block.modules()):
            fully_shard(block, mesh=mesh, mp_policy=precision)
    fully_shard(root, mesh=mesh, mp_policy=precision)


class _SharedScorer:
    def __init__(self, scorer: Scorer, workers: TorchDistributed) -> None:
        self._scorer, self._workers = scorer, workers

    def split(self, turns: Sequence[Turn], budget: int) -> list[list[int]]:
        """Return this worker's micro-batches, padded with empty ones to the same count as the others', or they hang."""
        workers, order = self._workers, sorted(range(len(turns)), key=lambda position: turns[position].prompt_ids)
        shares: list[list[int]] = [[] for _ in range(workers.size)]
        total, done = sum(len(turn.prompt_ids) + len(turn.ids) for turn in turns), 0
        for position in order:
            shares[done * workers.size // total].append(position)
            done += len(turns[position].prompt_ids) + len(turns[position].ids)
        splits = [self._scorer.split([turns[position] for position in share], budget) for share in shares]
        own = [[shares[workers.rank][i] for i in batch] for batch in splits[workers.rank]]
        return own + [[] for _ in range(max(map(len, splits)) - len(own))]

    def __call__(self, model: LanguageModel, turns: Sequence[Turn], temperature: float = 1.0) -> TokenScores:
        root, tokens = self._workers.roots[model], sum(len(turn.ids) for turn in turns)
        scores = root(lambda: self._scorer(model, turns or [_FILLER], temperature))
        logprobs, is_top = (field[:tokens] for field in scores)
        if logprobs.requires_grad:  # torch takes the workers' mean, and our losses are shares of one sum.
            logprobs.register_hook(lambda gradient: gradient * self._workers.size)
        elif isinstance(root, FSDPModule):
            root.reshard()  # It would wait for a backward pass.
        return TokenScores(logprobs, is_top)
