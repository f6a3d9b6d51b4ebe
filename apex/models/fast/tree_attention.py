"""Attention over a prefix tree. Its cost grows with the tree's depth, and not with its size."""

import math
from collections.abc import Sequence
from itertools import groupby
from typing import Any

import numpy as np
import torch
from torch import Tensor

from apex.models.batching import pad
from apex.models.fast.attention import attend, mask_bias
from apex.models.fast.packed import distance_bias
from apex.models.fast.prefix_tree import PrefixTree
from apex.models.language_model import LanguageModel

_BLOCK_SIZES = (4, 8, 16, 24, 32, 48, 64, 96, 128, 192, 256, 512)
_COPY_COST = 24
"""Gathering a block's keys costs about as much as this many more queries."""


class TreeAttention:
    """A `Layout` that cuts the nodes into blocks. A block attends to one copy of the keys on its nodes' paths."""

    def __init__(
        self, model: LanguageModel, tree: PrefixTree, sources: Sequence[Sequence[int]] = (), first: int = 0
    ) -> None:
        """For T5, `sources[root]` are the encoded tokens which that root reads.

        Add sequences to the tree in sorted order, so that a block's paths part no earlier than its first node's does.
        The nodes before `first` are given as keys and values alone, and have no query.
        """
        device, config = model.device, model.network.config
        paths, _ = pad([branch.path for branch in tree.branches], torch.device("cpu"))
        branch_of = np.repeat(range(len(paths)), [len(branch.path) - branch.start for branch in tree.branches])
        roots = [tree.branches[branch].root for branch in branch_of]
        blocks = _blocks(roots, first, max(tree.depths) + max(map(len, sources), default=0))

        queries, real = pad([range(len(block)) for block in blocks], torch.device("cpu"))
        queries += torch.tensor([block.start for block in blocks])[:, None]  # Padding repeats a block's first node.
        self._places = real.flatten().nonzero()[:, 0].to(device)
        self._queries = (queries - first).to(device)

        on_paths = (np.unique(paths[branch_of[block.start] : branch_of[block[-1]] + 1]) for block in blocks)
        seen = [nodes[nodes < block.stop].tolist() for nodes, block in zip(on_paths, blocks, strict=True)]
        keys, real = pad(seen, device)
        depths, paths = torch.tensor(tree.depths, device=device), paths.to(device)
        distances = depths[queries.to(device)][..., None] - depths[keys][:, None]
        branches = torch.from_numpy(branch_of)[queries].to(device)
        is_on_path = paths[branches[..., None], depths[keys][:, None]] == keys[:, None]
        bias = mask_bias(is_on_path & (distances >= 0) & real[:, None].bool(), config, model.dtype)
        if model.encoder_decoder:
            bias = bias + distance_bias(model, paths.shape[1])(distances)
            read, real = pad([sources[roots[block.start]] for block in blocks], device)
            self._cross = (read, mask_bias(real[:, None].bool(), config, model.dtype))
        self._own = (keys, bias)

    def __call__(self, module: Any, query: Tensor, key: Tensor, value: Tensor, scale: float | None) -> Tensor:
        rows, bias = self._own if module.is_causal else self._cross
        keys, values = (_gather(part, rows).transpose(1, 2) for part in (key, value))
        output = attend(_gather(query, self._queries), keys, values, bias, scale)
        return output.flatten(0, 1).index_select(0, self._places)


def _gather(tokens: Tensor, rows: Tensor) -> Tensor:
    return torch.unflatten(tokens.index_select(0, rows.flatten()), 0, rows.shape)


def _blocks(roots: Sequence[int], first: int, depth: int) -> list[range]:
    """Cut the nodes from `first` on into runs of one root. A run's keys are about `depth` more than its nodes."""
    runs = [list(nodes) for _, nodes in groupby(range(first, len(roots)), key=roots.__getitem__)]

    def cost(size: int) -> int:
        width = min(size, max(map(len, runs)))
        return sum(math.ceil(len(run) / size) for run in runs) * (width + _COPY_COST) * (width + depth)

    size = min(_BLOCK_SIZES, key=cost)
    return [range(start, min(start + size, run[-1] + 1)) for run in runs for start in run[::size]]
