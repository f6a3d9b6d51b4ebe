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


def dpo_loss(logprobs: Tensor, reference: Tensor, beta: float, imitation: float = 0.0) -> Tensor:
    """[pairs], from [pairs, 2] log-probs of the chosen and the rejected step, under the policy and its reference."""
    chosen, rejected = (logprobs - reference).T
    return torch.nn.functional.softplus(beta * (rejected - chosen)) - imitation * logprobs[:, 0]


def ranknet_loss(scores: Tensor, ranks: Tensor) -> Tensor:
    """[lists], from [lists, depth] scores and the teacher's ranks, from 1. A weighted mean over each list's pairs."""
    gains = 1 / torch.log2(1.0 + ranks)
    weights = (gains[:, :, None] - gains[:, None, :]).clamp(min=0)
    losses = torch.nn.functional.softplus(scores[:, None, :] - scores[:, :, None])
    return (weights * losses).sum((1, 2)) / weights.sum((1, 2))


def on_policy_loss(scores: Tensor, teacher: Tensor) -> Tensor:
    """[lists]: the mean over ranks of KL(student, teacher), among the passages not yet picked.

    `scores` [lists, depth] are in the student's own order. `teacher` [lists, depth, depth] has, for each rank, the
    teacher's logits for those same passages, once it has been made to pick the student's earlier ones.
    """
    left = torch.ones_like(teacher, dtype=torch.bool).triu()
    own, other = (
        side.masked_fill(~left, -1e9).log_softmax(-1) for side in (scores[:, None].expand_as(teacher), teacher)
    )
    return (own.exp() * (own - other)).sum(-1).mean(-1)
