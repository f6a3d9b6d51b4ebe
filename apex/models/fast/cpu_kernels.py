"""Faster CPU kernels that do the same arithmetic as torch's defaults."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn
from transformers.activations import NewGELUActivation

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4
_FEW_ROWS = 160
"""Past this many rows, a product is no faster with a blocked weight."""
_MOST_WEIGHTS = 2**29
"""A larger network gets no blocked copies, which take as much memory as its weights do."""
_FEWEST_WEIGHTS = 2**16
"""A smaller layer's product takes less time than oneDNN needs to prepare for a new shape."""
_HAS_ONEDNN = torch.backends.mkldnn.is_available() and platform.machine() in ("x86_64", "AMD64")
_BLOCKED_DTYPES = {torch.float32} | (
    {torch.bfloat16} if _HAS_ONEDNN and torch.ops.mkldnn._is_mkldnn_bf16_supported() else set()
)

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


def product(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Return what `linear` does, by oneDNN. On AMD's processors it uses AVX-512, which torch's own BLAS does not."""
    output: Tensor = torch.ops.mkldnn._linear_pointwise(input, weight, bias, "none", [], "")
    return output


class _Product(torch.autograd.Function):
    """`product` of a matrix and a weight, with its gradients."""

    @staticmethod
    def forward(context: Any, input: Tensor, weight: Tensor) -> Tensor:
        context.save_for_backward(input if context.needs_input_grad[1] else None, weight)
        return product(input, weight)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, Tensor | None]:
        (input, weight), (gradient,) = context.saved_tensors, gradients
        of_input = product(gradient, weight.T) if context.needs_input_grad[0] else None
        return of_input, None if input is None else product(gradient.T, input.T)


class _FastLinear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        if not (_HAS_ONEDNN and input.is_cpu and input.numel()):
            return super().forward(input)
        weight, copies = self.weight, _in_use.get()
        dtype = torch.bfloat16 if torch.is_autocast_enabled("cpu") else weight.dtype
        is_few = input.numel() <= _FEW_ROWS * self.in_features and not torch.is_grad_enabled()
        if copies is not None and is_few and dtype in _BLOCKED_DTYPES:
            stamp = weight.data_ptr(), weight._version, dtype
            if self not in copies or copies[self][0] != stamp:
                copies[self] = stamp, torch.ops.mkldnn._reorder_linear_weight(weight.to(dtype), 32)
            return product(input.to(dtype), copies[self][1], None if self.bias is None else self.bias.to(dtype))
        if dtype != torch.float32 or weight.numel() < _FEWEST_WEIGHTS:
            return super().forward(input)
        output: Tensor = _Product.apply(input.reshape(-1, self.in_features), weight)
        return (output if self.bias is None else output + self.bias).view(*input.shape[:-1], -1)


def use_fast_kernels(network: nn.Module) -> None:
    """Switch the network's linear layers and GELU activations to the faster kernels, in place."""
    for module in network.modules():
        if type(module) is nn.Linear:
            module.__class__ = _FastLinear
        if isinstance(getattr(module, "act", None), NewGELUActivation):
            module.act = nn.GELU("tanh")  # One kernel, where transformers takes eight.


def keep_freed_memory() -> None:
    """Have glibc reuse freed tensors. It would hand them back, and each step would pay to fault them in again.

    This holds for the whole process. A user's own settings of the allocator are left alone.
    """
    if platform.libc_ver()[0] == "glibc" and not any(k.startswith(("MALLOC_", "GLIBC_TUNABLES")) for k in os.environ):
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
