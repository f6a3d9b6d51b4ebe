"""Reads tensors that FSDP may have sharded over the workers."""

from typing import Any

from torch import Tensor


def local_shard(tensor: Any) -> Tensor:
    """Return this worker's shard of a tensor, or the tensor itself if it is not sharded."""
    part: Tensor = tensor.to_local() if hasattr(tensor, "to_local") else tensor
    return part


def whole(tensor: Any) -> Tensor:
    """Return the whole of a tensor that may be sharded. Every worker must make this call."""
    gathered: Tensor = tensor.full_tensor() if hasattr(tensor, "full_tensor") else tensor
    return gathered
