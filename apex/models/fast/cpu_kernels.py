"""Faster CPU kernels that do the same arithmetic as torch's defaults."""

import ctypes
import math
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn
from transformers.activations import NewGELUActivation

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4
_FEW_ROWS = 160
"""Past this many rows, a product is no faster with a blocked weight."""
_MOST_WEIGHTS = 2**29
"""A larger network gets no blocked copies, which take as much memory as its weights do."""
_HAS_ONEDNN = torch.backends.mkldnn.is_available() and platform.machine() in ("x86_64", "AMD64")
_BLOCKED_DTYPES = {torch.float32} | (
    {torch.bfloat16} if _HAS_ONEDNN and torch.ops.mkldnn._is_mkldnn_bf16_supported() else set()
)
_GELU_SLOPE = 2 * math.sqrt(2 / math.pi)

_Copies = dict[nn.Module, tuple[tuple[int, int, torch.dtype], Tensor]]
"""Each layer's blocked weight, with the address and version of the weight that it was made from."""
_in_use: ContextVar[_Copies | None] = ContextVar("blocked_weights", default=None)
_kept: WeakKeyDictionary[nn.Module, _Copies] = WeakKeyDictionary()


@contextmanager
def blocked_weights(network: nn.Module) -> Iterator[None]:
    """Multiply few rows by copies of the weights in oneDNN's blocked layout, where the BLAS would reorder them anew.

    A frozen network keeps its copies. One that trains does not, as a fused optimizer leaves no sign of a change.
    """
    weights, copies = list(network.parameters()), _kept.pop(network, {})
    if any(weight.requires_grad for weight in weights):
        copies = {}
    else:
        _kept[network] = copies
    token = _in_use.set(copies if _HAS_ONEDNN and sum(map(Tensor.numel, weights)) <= _MOST_WEIGHTS else None)
    try:
        yield
    finally:
        _in_use.reset(token)


def forget_blocked_weights(network: nn.Module) -> None:
    """Drop a frozen network's copies, before it is trained."""
    _kept.pop(network, None)


def _is_plain_float(input: Tensor) -> bool:
    special = torch.is_grad_enabled() or torch.is_autocast_enabled("cpu")
    return input.is_cpu and input.dtype == torch.float32 and not special


class _DecodingLinear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        copies = _in_use.get()
        dtype = torch.bfloat16 if torch.is_autocast_enabled("cpu") else self.weight.dtype
        is_few = input.is_cpu and 0 < input.numel() <= _FEW_ROWS * self.in_features and not torch.is_grad_enabled()
        if copies is None or not is_few or dtype not in _BLOCKED_DTYPES:
            return super().forward(input)
        weight, onednn = self.weight, torch.ops.mkldnn
        stamp = weight.data_ptr(), weight._version, dtype
        if self not in copies or copies[self][0] != stamp:
            copies[self] = stamp, onednn._reorder_linear_weight(weight.to(dtype), 32)
        bias = None if self.bias is None else self.bias.to(dtype)
        output: Tensor = onednn._linear_pointwise(input.to(dtype), copies[self][1], bias, "none", [], "")
        return output


class _Gelu(nn.Module):
    """GELU's tanh form, for which transformers takes eight kernels. On a CPU, a sigmoid is quicker than a tanh."""

    def forward(self, input: Tensor) -> Tensor:
        if not _is_plain_float(input):
            return nn.functional.gelu(input, approximate="tanh")
        slope = torch.addcmul(input.new_tensor(_GELU_SLOPE), input, input, value=0.044715 * _GELU_SLOPE)
        return slope.mul_(input).sigmoid_().mul_(input)


def use_fast_kernels(network: nn.Module) -> None:
    """Switch the network's linear layers and GELU activations to the faster kernels, in place."""
    for module in network.modules():
        if type(module) is nn.Linear:
            module.__class__ = _DecodingLinear
        if isinstance(getattr(module, "act", None), NewGELUActivation):
            module.act = _Gelu()


def keep_freed_memory() -> None:
    """Have glibc reuse freed tensors. It would hand them back, and each step would pay to fault them in again.

    This holds for the whole process. A user's own settings of the allocator are left alone.
    """
    if platform.libc_ver()[0] == "glibc" and not any(k.startswith(("MALLOC_", "GLIBC_TUNABLES")) for k in os.environ):
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
