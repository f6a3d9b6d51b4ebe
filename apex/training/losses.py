"""The losses of SFT and DPO, as pure functions."""

import torch
from torch import Tensor


def imitation_loss(logprobs: Tensor, batch_tokens: int) -> Tensor:
    """Return a micro-batch's share of the cross-entropy, from the [tokens] log-probs of its demonstrations."""
    return -logprobs.sum() / batch_tokens


def dpo_loss(logprobs: Tensor, reference: Tensor, beta: float, imitation: float = 0.0) -> Tensor:
    """Return each pair's loss, from the policy's and the reference's [pairs, 2] log-probs of chosen and rejected."""
    chosen, rejected = (logprobs - reference).T
    return torch.nn.functional.softplus(beta * (rejected - chosen)) - imitation * logprobs[:, 0]
