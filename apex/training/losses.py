"""Losses, as pure functions. Each is a sum over tokens divided by the whole batch's count, so micro-batches add up."""

from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class PolicyTokens:
    """Each field is [tokens], for sampled tokens only."""

    logprobs: Tensor
    old_logprobs: Tensor
    """Under the weights that sampled them."""
    advantages: Tensor
    reference_logprobs: Tensor | None = None


@dataclass(frozen=True)
class PolicyLoss:
    """Scalars."""

    loss: Tensor
    kl: Tensor
    clipped: Tensor


def policy_loss(tokens: PolicyTokens, batch_tokens: int, clip: float, kl_weight: float) -> PolicyLoss:
    """The clipped surrogate, plus the k3 estimate of the KL divergence from the reference."""
    ratio = (tokens.logprobs - tokens.old_logprobs).exp()
    free, bounded = ratio * tokens.advantages, ratio.clamp(1 - clip, 1 + clip) * tokens.advantages
    kl = torch.zeros_like(ratio)
    if tokens.reference_logprobs is not None:
        gap = (tokens.reference_logprobs - tokens.logprobs).clamp(max=20)
        kl = gap.exp() - gap - 1
    loss = (kl_weight * kl - torch.minimum(free, bounded)).sum() / batch_tokens
    return PolicyLoss(loss, kl.detach().sum() / batch_tokens, (bounded < free).sum() / batch_tokens)


def imitation_loss(logprobs: Tensor, batch_tokens: int) -> Tensor:
    """Cross-entropy, from [tokens] log-probs of the demonstrations."""
    return -logprobs.sum() / batch_tokens
