"""T5's cross-attention for a long prompt and a short reply, with no keys or values made for the prompt's tokens.

A score q·(K s) equals (Kᵀ q)·s, and a sum of values V s equals V times the sum of the states s. So the two products
move from each of the prompt's tokens to each of the reply's, and all layers read one copy of the encoder's states.
"""

import torch
from torch import Tensor, nn

from apex.models.language_model import LanguageModel


def reads_states(model: LanguageModel, prompt_tokens: int, reply_tokens: int) -> bool:
    """Whether this way is the quicker, and the model allows it. It would leave out LoRA's adapters."""
    return model.device.type == "cpu" and not model.has_adapters and prompt_tokens > reply_tokens


def attend_to_states(module: nn.Module, query: Tensor, states: Tensor, bias: Tensor) -> Tensor:
    """Return what `attend` would, for `query` as [pages, lanes, heads, width] and `states` as [pages, tokens, size]."""
    pages, lanes, heads, width = query.shape
    keys, values = (module.get_parameter(f"{name}.weight").view(heads, width, -1) for name in "kv")
    moved = torch.bmm(query.flatten(0, 1).transpose(0, 1), keys).transpose(0, 1).reshape(pages, lanes * heads, -1)
    weights = torch.baddbmm(bias[:, 0], moved, states.mT).softmax(-1)
    read = torch.bmm(weights, states).view(pages * lanes, heads, -1).transpose(0, 1)
    return torch.bmm(read, values.mT).transpose(0, 1).reshape(query.shape)
