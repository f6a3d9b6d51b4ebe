"""Computes in float32 over weights that are stored in half precision, without a float32 copy of the network."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_map

_HALVES = (torch.bfloat16, torch.float16)
_QUERIES = ("__get__", "dim", "size", "numel", "is_floating_point")
"""The functions that read no values from a tensor. `__get__` reads an attribute, such as `dtype`."""


class InFloat32(TorchFunctionMode):
    """A context in which a half-precision tensor says that it is float32, and is converted by each use."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if func.__name__ not in _QUERIES:
            args, kwargs = tree_map(_widened, (args, kwargs))
        result = func(*args, **(kwargs or {}))
        return _widened(result) if isinstance(result, torch.dtype) else result


def _widened(value: Any) -> Any:
    if isinstance(value, Tensor):
        return value.float() if value.dtype in _HALVES else value
    return torch.float32 if isinstance(value, torch.dtype) and value in _HALVES else value
