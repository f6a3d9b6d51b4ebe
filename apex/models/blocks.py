"""Finds a network's transformer blocks, which are the units of sharding and of activation checkpointing."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch.utils.checkpoint import checkpoint
from transformers.modeling_layers import GradientCheckpointingLayer


def blocks_of(network: torch.nn.Module) -> list[torch.nn.Module]:
    """Return the network's transformer blocks, in order."""
    return [module for module in network.modules() if isinstance(module, GradientCheckpointingLayer)]


def checkpoint_activations(network: torch.nn.Module) -> None:
    """Make each block keep only its input for backward. transformers' own switch acts only with dropout on."""
    for block in blocks_of(network):
        block.forward = partial(_checkpointed, block.forward)


def _checkpointed(forward: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    if not torch.is_grad_enabled():
        return forward(*args, **kwargs)
    return checkpoint(forward, *args, use_reentrant=False, preserve_rng_state=False, **kwargs)
