"""Attention over tokens packed into one row. The caller says which tokens see which, and keeps any cache."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

Layout = Callable[[Any, Tensor, Tensor, Tensor, float | None], Tensor]
"""Computes attention from a module, its queries, keys and values, each [tokens, heads, width], and its scale."""

_NAME = "apex_packed"
_KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
"""cuDNN's kernel is left out: it builds a plan for every new shape, and here shapes seldom repeat."""


def accept_layouts(network: Any) -> bool:
    """Let the network's forward pass take an optional `layout=`, and return whether the network supports that."""
    configs = [module.config for module in network.modules() if hasattr(module, "config")]
    if any(getattr(config, "_attn_implementation", None) not in ("sdpa", _NAME) for config in configs):
        return False
    for config in configs:
        config._attn_implementation = _NAME
    return True


def attend(query: Tensor, keys: Tensor, values: Tensor, bias: Tensor, scale: float | None) -> Tensor:
    """Compute fused attention within blocks. The output has the shape of `query`, [blocks, queries, heads, width].

    `keys` and `values` are [blocks, key heads, keys, width]. Heads that share a key head go in as more queries, so no
    key is copied for them; `bias` is therefore [blocks, 1 or key heads, queries * heads per key head, keys].
    """
    grouped = _grouped(query, keys.shape[1])
    if query.is_cpu and values.dtype == torch.bfloat16:  # There the fused kernel multiplies at float32's rate.
        return _ungrouped(_scores(grouped, keys, scale).add_(bias).softmax(-1) @ values, query)
    with nullcontext() if query.is_cpu else sdpa_kernel(_KERNELS):
        output = torch.nn.functional.scaled_dot_product_attention(grouped, keys, values, bias, scale=scale)
    return _ungrouped(output, query)


def attend_after_prefix(
    query: Tensor, keys: Tensor, values: Tensor, bias: Tensor, scale: float | None, prefix: Tensor
) -> Tensor:
    """Return what `attend` would if every block's keys began with the same ones, which are read only once.

    `prefix` has those keys and values, as [2, key heads, keys, width].
    """
    grouped = _grouped(query, keys.shape[1])
    blocks, length = len(query), prefix.shape[2]

    def by_head(blockwise: Tensor) -> Tensor:
        return blockwise.transpose(0, 1).flatten(1, 2)

    def by_block(headwise: Tensor) -> Tensor:
        return torch.unflatten(headwise, 1, (blocks, -1)).transpose(0, 1)

    scores = by_block(_scores(by_head(grouped), prefix[0], scale)), _scores(grouped, keys, scale).add_(bias)
    weights = torch.cat(scores, -1).softmax(-1)
    return _ungrouped(by_block(by_head(weights[..., :length]) @ prefix[1]) + weights[..., length:] @ values, query)


def _scores(query: Tensor, keys: Tensor, scale: float | None) -> Tensor:
    return (query * (query.shape[-1] ** -0.5 if scale is None else scale)) @ keys.transpose(-1, -2)


def _grouped(query: Tensor, key_heads: int) -> Tensor:
    return torch.unflatten(query, 2, (key_heads, -1)).transpose(1, 2).flatten(2, 3)


def _ungrouped(output: Tensor, query: Tensor) -> Tensor:
    return torch.unflatten(output, 2, (query.shape[1], -1)).transpose(1, 2).reshape(*query.shape[:3], -1)


def mask_bias(visible: Tensor, config: Any, dtype: torch.dtype) -> Tensor:
    """Turn a boolean mask of [blocks, queries or 1, keys] into the bias for `attend`."""
    bias = torch.zeros_like(visible, dtype=dtype).masked_fill_(~visible, -torch.inf)[:, None]
    heads = config.num_attention_heads
    sharing = heads // (getattr(config, "num_key_value_heads", None) or heads)
    return bias[:, :, :, None].expand(-1, -1, -1, sharing if visible.shape[1] > 1 else 1, -1).flatten(2, 3)


def _attention(
    module: Any, query: Tensor, key: Tensor, value: Tensor, *args: Any, layout: Layout | None = None, **options: Any
) -> Any:
    if layout is None:
        return sdpa_attention_forward(module, query, key, value, *args, **options)
    query, key, value = (part[0].transpose(0, 1).to(value.dtype) for part in (query, key, value))
    return layout(module, query, key, value, options.get("scaling"))[None], None


AttentionInterface.register(_NAME, _attention)
AttentionMaskInterface.register(_NAME, sdpa_mask)
