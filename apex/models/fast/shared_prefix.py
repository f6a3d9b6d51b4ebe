"""The tokens that all of a batch's prompts begin with, such as a system prompt and few-shot turns."""

import os
from collections.abc import Collection, Sequence
from typing import Any

import torch
from torch import Tensor

from apex.models.fast.attention import Layout
from apex.models.fast.packed import packed_states
from apex.models.fast.prefix_tree import PrefixTree
from apex.models.fast.tree_attention import TreeAttention
from apex.models.language_model import LanguageModel

_SHORTEST = 64
"""A shorter prefix is quicker to compute again than to handle apart."""


def shared_length(prompts: Collection[Sequence[int]]) -> int:
    """Return the length of the prompts' shared prefix, if it is worth sharing. Each prompt keeps its last token."""
    length = len(os.path.commonprefix([tuple(prompt[:-1]) for prompt in prompts]))
    return length if length >= _SHORTEST else 0


class SharedPrefix:
    """A prefix that is run forward once for many micro-batches, and backward once with their summed gradients."""

    def __init__(self, model: LanguageModel, tokens: Sequence[int]) -> None:
        self.length = len(tokens)
        self._computed: dict[Any, Tensor] = {}
        tree = PrefixTree()
        tree.add(tokens)
        attention = TreeAttention(model, tree)

        def keeping(module: Any, query: Tensor, key: Tensor, value: Tensor, scale: float | None) -> Tensor:
            # Activation checkpointing calls this again, and the first result is the one in the graph.
            self._computed.setdefault(module, torch.stack([key, value]))
            return attention(module, query, key, value, scale)

        ids, depths = torch.tensor([tree.tokens, tree.depths], device=model.device)
        with model.autocast():
            packed_states(model, ids, depths, keeping)
        self._leaves = {module: both.detach().float().requires_grad_() for module, both in self._computed.items()}

    def before(self, attention: Layout) -> Layout:
        """Return a layout for the tokens after the prefix, which puts the prefix's keys and values before theirs."""

        def layout(module: Any, query: Tensor, key: Tensor, value: Tensor, scale: float | None) -> Tensor:
            keys, values = self._leaves[module].to(value.dtype)
            return attention(module, query, torch.cat([keys, key]), torch.cat([values, value]), scale)

        return layout

    def backward(self) -> None:
        """Pass on the gradients that the micro-batches have left at its keys and values."""
        used = [(both, self._leaves[module].grad) for module, both in self._computed.items() if both.requires_grad]
        pairs = [(both, gradient.to(both.dtype)) for both, gradient in used if gradient is not None]
        if pairs:
            torch.autograd.backward([both for both, _ in pairs], [gradient for _, gradient in pairs])
