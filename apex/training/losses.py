"""Losses, as pure functions. Each is a weighted sum over tokens, with weights set by the whole batch, so that
micro-batches add up."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

Average = Literal["token", "sequence", "constant"]
Ratio = Literal["token", "sequence"]


@dataclass(frozen=True)
class PolicyTokens:
    """Each field is [tokens], for the sampled tokens of whole turns."""

    logprobs: Tensor
    old_logprobs: Tensor
    """Under the weights that sampled them."""
    advantages: Tensor
    weights: Tensor
    """See `token_weights`."""
    turns: Tensor
    """The number of each token's turn, from 0."""
    reference_logprobs: Tensor | None = None


@dataclass(frozen=True)
class PolicyLoss:
    """Scalars."""

    loss: Tensor
    kl: Tensor
    clipped: Tensor


def token_weights(lengths: Sequence[int], average: Average, longest: int) -> list[float]:
    """For each turn of a batch, what one of its tokens counts in the loss. `longest` is the most a turn may have."""
    divisors = {
        "token": [sum(lengths)] * len(lengths),
        "sequence": [len(lengths) * length for length in lengths],
        "constant": [len(lengths) * longest] * len(lengths),
    }
    return [1 / max(divisor, 1) for divisor in divisors[average]]


def policy_loss(
    tokens: PolicyTokens, clip: tuple[float, float], kl_weight: float, ratio: Ratio = "token"
) -> PolicyLoss:
    """The surrogate, clipped `clip[0]` below 1 and `clip[1]` above, plus the k3 estimate of the KL divergence."""
    change = tokens.logprobs - tokens.old_logprobs
    ratios = (_turn_means(change, tokens.turns) if ratio == "sequence" else change).exp()
    free, bounded = ratios * tokens.advantages, ratios.clamp(1 - clip[0], 1 + clip[1]) * tokens.advantages
    kl = torch.zeros_like(ratios)
    if tokens.reference_logprobs is not None:
        gap = (tokens.reference_logprobs - tokens.logprobs).clamp(max=20)
        kl = gap.exp() - gap - 1
    parts = (kl_weight * kl - torch.minimum(free, bounded), kl.detach(), bounded < free)
    return PolicyLoss(*((part * tokens.weights).sum() for part in parts))


def importance_weights(trainer_logprobs: Tensor, engine_logprobs: Tensor, cap: float) -> Tensor:
    """[tokens]: how much likelier the trainer finds each token than did the engine that drew it, at most `cap`."""
    return (trainer_logprobs - engine_logprobs).exp().clamp(max=cap)


def _turn_means(values: Tensor, turns: Tensor) -> Tensor:
    """[tokens]: each token gets the mean over its turn."""
    return torch.zeros_like(values).scatter_reduce(0, turns, values, "mean", include_self=False)[turns]


def imitation_loss(logprobs: Tensor, batch_tokens: int) -> Tensor:
    """Cross-entropy, from [tokens] log-probs of the demonstrations."""
    return -logprobs.sum() / batch_tokens
