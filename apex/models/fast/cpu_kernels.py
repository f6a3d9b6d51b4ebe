"""Faster CPU kernels that do the same arithmetic as torch's defaults."""

import ctypes
import os
import platform

import torch
from torch import Tensor

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4
_GOOD_ROWS = (2, 4, 8, 16, 24, *range(32, 129, 16))
"""Row counts that fill whole tiles of the BLAS: 32 rows take little more than half the time of 31."""
_CACHED_OUTPUTS = 4096
"""A wider product goes in parts, so that each is transposed while it is still in the cache."""


class _DecodingLinear(torch.nn.Linear):
    """A linear layer for few rows: the BLAS is 1.5 times as fast with the weight, uncopied, as its left operand."""

    def forward(self, input: Tensor) -> Tensor:
        plain = torch.is_grad_enabled() or not input.is_cpu or torch.is_autocast_enabled("cpu")
        if plain or not 0 < input.numel() <= _GOOD_ROWS[-1] * self.in_features:
            return super().forward(input)
        rows = input.numel() // self.in_features
        padded, size = input.reshape(rows, -1).contiguous(), next(size for size in _GOOD_ROWS if size >= rows)
        if size > rows:
            padded = torch.constant_pad_nd(padded, (0, 0, 0, size - rows))
        if self.out_features <= _CACHED_OUTPUTS:
            output = torch.mm(self.weight, padded.T).T[:rows].contiguous()
        else:
            parts = self.weight.split(_CACHED_OUTPUTS)
            output = torch.cat([torch.mm(part, padded.T).T[:rows].contiguous() for part in parts], 1)
        return (output if self.bias is None else output.add_(self.bias)).view(*input.shape[:-1], -1)


def use_fast_kernels(network: torch.nn.Module) -> None:
    """Switch the network's linear layers to the faster kernel, in place."""
    for module in network.modules():
        if type(module) is torch.nn.Linear:
            module.__class__ = _DecodingLinear


def keep_freed_memory() -> None:
    """Have glibc reuse freed tensors. It would hand them back, and each step would pay to fault them in again.

    This holds for the whole process. A user's own settings of the allocator are left alone.
    """
    if platform.libc_ver()[0] == "glibc" and not any(k.startswith(("MALLOC_", "GLIBC_TUNABLES")) for k in os.environ):
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
