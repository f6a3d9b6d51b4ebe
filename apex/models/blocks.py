"""A network's transformer blocks: the units that are sharded, and computed again to save memory."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch.utils.checkpoint import checkpoint
from transformers.modeling_layers import GradientCheckpointingLayer


def blocks_of(network: torch.nn.Module) -> list[torch.nn.Module]:
    return [module for module in network.modules() if isinstance(module, GradientCheckpointingLayer)]


def checkpoint_activations(network: torch.nn.Module) -> None:
    """Each block keeps only its input for backward. transformers' own switch acts only where dropout does too."""
    for block in blocks_of(network):
        block.forward = partial(_checkpointed, block.forward)


def _checkpointed(forward: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    if not torch.is_grad_enabled():
        return forward(*args, **kwargs)
    return checkpoint(forward, *args, use_reentrant=False, preserve_rng_state=False, **kwargs)
