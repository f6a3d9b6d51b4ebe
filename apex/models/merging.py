"""Merges LoRA adapters into weights that are kept in bfloat16."""

from typing import Any

import torch


@torch.no_grad()
def merge_in_bfloat16(adapted: Any) -> Any:
    """Merge a peft model's adapters by stochastic rounding, and return the plain network.

    RL changes most weights by less than half a step of bfloat16, so rounding to the nearest value would undo it.
    """
    generator = torch.Generator(adapted.device).manual_seed(0)
    for layer in (module for module in adapted.modules() if hasattr(module, "get_delta_weight")):
        weight = layer.get_base_layer().weight
        bits = (weight.float() + layer.get_delta_weight("default").float()).view(torch.int32)
        noise = torch.randint(2**16, bits.shape, generator=generator, dtype=torch.int32, device=bits.device)
        weight.data = ((bits + noise) & -(2**16)).view(torch.float32).bfloat16().contiguous()
    return adapted.unload()
