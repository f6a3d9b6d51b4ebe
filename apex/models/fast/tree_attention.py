"""Attention over a prefix tree. Its cost grows with the tree's depth, and not with its size."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from apex.models.batching import pad
from apex.models.fast.attention import attend, mask_bias
from apex.models.fast.packed import distance_bias
from apex.models.fast.prefix_tree import Branch, PrefixTree
from apex.models.language_model import LanguageModel

_BLOCK_SIZES = (4, 8, 16, 24, 32, 48, 64, 96, 128, 256, 512)
_COPY_COST = 12
"""Gathering a block's keys costs about as much as this many more queries."""


class TreeAttention:
    """A `Layout` that cuts each branch into blocks. A block attends to a copy of the keys on its path."""

    def __init__(self, model: LanguageModel, tree: PrefixTree, sources: Sequence[Sequence[int]] = ()) -> None:
        """For T5, `sources[root]` are the encoded tokens which that root reads."""
        device, config, blocks = model.device, model.network.config, _blocks(tree.branches)
        self._queries, real = pad([block.path[block.start :] for block in blocks], torch.device("cpu"))
        self._places = real.flatten().nonzero()[:, 0].to(device)
        self._queries = self._queries.to(device)

        keys, _ = pad([block.path for block in blocks], device)
        depths = torch.tensor(tree.depths, device=device)[self._queries]
        distances = depths[..., None] - torch.arange(keys.shape[1], device=device)
        bias = mask_bias(distances >= 0, config, model.dtype)
        if model.encoder_decoder:
            bias = bias + distance_bias(model, keys.shape[1])(distances)
            read, real = pad([sources[block.root] for block in blocks], device)
            self._cross = (read, mask_bias(real[:, None].bool(), config, model.dtype))
        self._own = (keys, bias)

    def __call__(self, module: Any, query: Tensor, key: Tensor, value: Tensor, scale: float | None) -> Tensor:
        rows, bias = self._own if module.is_causal else self._cross
        keys, values = (_gather(part, rows).transpose(1, 2) for part in (key, value))
        output = attend(_gather(query, self._queries), keys, values, bias, scale)
        return output.flatten(0, 1).index_select(0, self._places)


def _gather(tokens: Tensor, rows: Tensor) -> Tensor:
    return torch.unflatten(tokens.index_select(0, rows.flatten()), 0, rows.shape)


def _blocks(branches: Sequence[Branch]) -> list[Branch]:
    lengths = [len(branch.path) - branch.start for branch in branches]

    def cost(size: int) -> int:
        return sum(math.ceil(length / size) for length in lengths) * (min(size, max(lengths)) + _COPY_COST)

    size = min(_BLOCK_SIZES, key=cost)
    return [
        Branch(branch.path[: start + size], start, branch.root)
        for branch in branches
        for start in range(branch.start, len(branch.path), size)
    ]
