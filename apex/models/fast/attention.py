"""Attention over tokens packed into one row. The caller says which tokens see which, and keeps any cache."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, NamedTuple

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
_MOST_UNFUSED_KEYS = 1280
"""With more keys, the scores of all queries would take more memory than the rest of a layer does."""


class Grid(NamedTuple):
    """Rows that are laid out as [pages, lanes]: the row in each place, and the page and the lane of each row."""

    rows: Tensor
    page: Tensor
    lane: Tensor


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
    return _ungrouped(dot_product_attention(_grouped(query, keys.shape[1]), keys, values, bias, scale), query)


def dot_product_attention(query: Tensor, keys: Tensor, values: Tensor, bias: Tensor, scale: float | None) -> Tensor:
    """Return what `scaled_dot_product_attention` does, by the quickest kernel for the device and the precision."""
    # In bfloat16, a CPU's fused kernel multiplies at float32's rate.
    if query.is_cpu and values.dtype == torch.bfloat16 and keys.shape[-2] <= _MOST_UNFUSED_KEYS:
        scores = _scores(query, keys, scale).add_(bias)
        # A softmax in float32 is the quicker, but a backward pass would keep it beside its copy.
        return (scores.softmax(-1) if scores.requires_grad else scores.float().softmax(-1).to(values.dtype)) @ values
    with nullcontext() if query.is_cpu else sdpa_kernel(_KERNELS):
        return torch.nn.functional.scaled_dot_product_attention(query, keys, values, bias, scale=scale)


def attend_after_prefix(
    query: Tensor, own: Tensor, prefix: Tensor, bias: Tensor, scale: float | None, grid: Grid
) -> Tensor:
    """Compute the attention of rows, as [rows, heads, width], over a prefix that all share and then their own page.

    `prefix` has keys and values as [2, key heads, keys, width], and is read once. `own` has them for each page.
    """
    key_heads, length = prefix.shape[1:3]
    by_head = torch.unflatten(query, 1, (key_heads, -1)).transpose(0, 1)
    shared = _scores(by_head.flatten(1, 2), prefix[0], scale).view(*by_head.shape[:3], length)
    paged = _scores(_grouped(query[grid.rows], key_heads), own[0], scale).add_(bias)
    paged = torch.unflatten(paged, 2, (grid.rows.shape[1], -1)).transpose(0, 1)[:, grid.page, grid.lane]
    weights = torch.cat([shared, paged], -1).float().softmax(-1).to(own.dtype)  # As [key heads, rows, sharers, keys].
    from_prefix = (weights[..., :length].flatten(1, 2) @ prefix[1]).view(by_head.shape).transpose(0, 1).flatten(1, 2)
    from_pages = weights[..., length:][:, grid.rows].transpose(0, 1).flatten(2, 3) @ own[1]
    return from_prefix + _ungrouped(from_pages, query[grid.rows])[grid.page, grid.lane]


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
