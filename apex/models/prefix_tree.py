"""Token sequences packed into one row, with every shared prefix stored once."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor


class PrefixTree:
    """Nodes are tokens, each after its parent. Sequences under different roots share nothing."""

    def __init__(self) -> None:
        self.tokens: list[int] = []
        self.depths: list[int] = []
        self.roots: list[int] = []
        self._parents: list[int] = []
        self._children: dict[tuple[int, int], int] = {}

    def __len__(self) -> int:
        return len(self.tokens)

    def add(self, tokens: Sequence[int], root: int = 0) -> list[int]:
        """Insert a sequence, and return the node of each of its tokens."""
        path, parent = [], -1 - root
        for depth, token in enumerate(tokens):
            node = self._children.setdefault((parent, token), len(self.tokens))
            if node == len(self.tokens):
                self.tokens.append(token)
                self.depths.append(depth)
                self.roots.append(root)
                self._parents.append(parent)
            path.append(parent := node)
        return path

    def visible(self, device: torch.device) -> Tensor:
        """[nodes, nodes]: each node sees itself and its ancestors."""
        sees = np.eye(len(self), dtype=bool)
        for node, parent in enumerate(self._parents):
            if parent >= 0:
                sees[node, : parent + 1] = sees[parent, : parent + 1]
        return torch.from_numpy(sees).to(device)


def additive_mask(visible: Tensor, dtype: torch.dtype) -> Tensor:
    """[queries, keys] of booleans as the [1, 1, queries, keys] bias that attention adds."""
    return torch.zeros_like(visible, dtype=dtype).masked_fill_(~visible, torch.finfo(dtype).min)[None, None]
