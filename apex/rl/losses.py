"""Policy losses. Each is a sum over tokens, weighted by the whole batch, so that micro-batches add up."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypeVar

import torch
from pydantic import Field, PositiveFloat
from torch import Tensor

from apex.core.errors import require

Average = Literal["token", "sequence", "constant"]
Ratio = Literal["token", "sequence"]


@dataclass(frozen=True)
class PolicyTokens:
    """The input of a policy loss: the sampled tokens of some whole turns, end to end. Each field is [tokens]."""

    logprobs: Tensor
    """The log-probs under the present weights. This is the one field with a gradient."""
    old_logprobs: Tensor
    """The log-probs under the weights before this batch's first update."""
    advantages: Tensor
    weights: Tensor
    """What each token counts in the whole batch's loss. Sum with these, and take no mean, so that micro-batches add."""
    turns: Tensor
    """The number of each token's turn, from 0."""
    reference_logprobs: Tensor | None = None
    """The log-probs under the weights that RL began with, if `rl.kl_weight` is above 0."""


PolicyLoss = Callable[[PolicyTokens], tuple[Tensor, Mapping[str, Tensor]]]
"""Gives the scalar loss, and scalar metrics by name. Both are summed over the micro-batches and the workers."""
F = TypeVar("F", bound=Callable[..., Any])
_TAKEN = re.compile(
    r".*/.*|val_.*|stage|step|seconds|loss|kl|reward|entropy|tokens|format_rate|tied_groups|learning_rate|grad_norm"
    r"|self_imitation|temperature|groups|plan_steps|skipped_updates|engine_gap|truncated|advantage_scale"
)
"""The names of the metrics that RL itself logs."""


def linear_in_advantage(loss: F) -> F:
    """Declare that, while the ratio is 1, a loss's gradient is linear in each token's advantage.

    The update then computes the copies of a turn once, and skips the turns that have no advantage.
    """
    vars(loss)["linear_in_advantage"] = True
    return loss


def checked_loss(loss: PolicyLoss, tokens: PolicyTokens) -> tuple[Tensor, dict[str, Tensor]]:
    """Call a loss, and check what it returns. A metric whose name is taken gets the name `loss/NAME`."""
    found: Any = loss(tokens)
    paired = isinstance(found, tuple) and len(found) == 2 and isinstance(found[1], Mapping)
    require(paired, "rl.loss must return the loss and a dictionary of metrics, such as {}")
    value, metrics = found
    require(
        isinstance(value, Tensor) and not value.ndim and value.requires_grad,
        "rl.loss must return one number with a gradient; sum over the tokens, as in (losses * tokens.weights).sum()",
    )
    named = {f"loss/{name}" if _TAKEN.fullmatch(name) else name: torch.as_tensor(v) for name, v in metrics.items()}
    require(not any(metric.ndim for metric in named.values()), "each metric of rl.loss must be one number; sum it")
    return value, named


def token_weights(
    lengths: Sequence[int], average: Average, max_new_tokens: int, replayed: Sequence[int] = ()
) -> list[float]:
    """Return the weight in the loss of one token of each turn.

    The weights of turns with the lengths in `replayed` follow. Those turns do not count in the divisor.
    """
    turns, tokens = len(lengths), sum(lengths)
    divisors = (
        {"token": tokens, "sequence": turns * length, "constant": turns * max_new_tokens}
        for length in (*lengths, *replayed)
    )
    return [1 / max(divisor[average], 1) for divisor in divisors]


@linear_in_advantage
def clipped_loss(
    tokens: PolicyTokens,
    ratio: Ratio = "token",
    clip: Annotated[float, Field(gt=0, lt=1)] = 0.2,
    clip_high: PositiveFloat | None = None,
) -> tuple[Tensor, dict[str, Tensor]]:
    """Return PPO's surrogate loss, with the ratio clipped `clip` below 1 and `clip_high` above.

    With `ratio="sequence"`, a turn's tokens share the value of the geometric mean of their ratios, and each keeps its
    own gradient. This is GSPO-token, which equals GSPO where a turn's tokens have one advantage.
    """
    log_ratio = tokens.logprobs - tokens.old_logprobs
    if ratio == "sequence":
        log_ratio = log_ratio - log_ratio.detach() + _turn_means(log_ratio.detach(), tokens.turns)
    ratios = log_ratio.exp()
    unclipped = ratios * tokens.advantages
    clipped = ratios.clamp(1 - clip, 1 + (clip_high or clip)) * tokens.advantages
    loss = (-torch.minimum(unclipped, clipped) * tokens.weights).sum()
    return loss, {"clipped": ((clipped < unclipped) * tokens.weights).sum()}


def kl_estimate(logprobs: Tensor, reference_logprobs: Tensor) -> Tensor:
    """Return the k3 estimate of the KL divergence from the reference, as [tokens]."""
    gap = (reference_logprobs - logprobs).clamp(max=20)
    return gap.exp() - gap - 1


def importance_weights(trainer_logprobs: Tensor, engine_logprobs: Tensor, cap: float) -> Tensor:
    """Return how much likelier the trainer finds each token than did the engine that drew it, at most `cap`."""
    return (trainer_logprobs - engine_logprobs).exp().clamp(max=cap)


def _turn_means(values: Tensor, turns: Tensor) -> Tensor:
    """Return, for each token, the mean of `values` over its turn."""
    return torch.zeros_like(values).scatter_reduce(0, turns, values, "mean", include_self=False)[turns]
