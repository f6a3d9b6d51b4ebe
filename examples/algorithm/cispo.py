"""CISPO's loss (arXiv 2506.13585), with an advantage that differs from step to step within a plan."""

from collections.abc import Sequence

from torch import Tensor

from apex.training import PolicyTokens, Rollout, centred


def step_advantages(group: Sequence[Rollout], term: str, weight: float) -> list[list[float]]:
    """Give each token its plan's advantage, plus `weight` times how far its step's `term` is above the group's mean."""
    earned = [[step.get(term, 0.0) for step in rollout.step_rewards()] for rollout in group]
    mean = sum(map(sum, earned)) / max(1, sum(map(len, earned)))
    plans = centred([rollout.score.total for rollout in group])
    return [
        [plan + (0.0 if step is None else weight * (steps[step] - mean)) for step in rollout.token_steps()]
        for rollout, plan, steps in zip(group, plans, earned, strict=True)
    ]


def cispo_loss(tokens: PolicyTokens, max_ratio: float) -> tuple[Tensor, dict[str, Tensor]]:
    """Clip each token's importance weight and hold it constant, so that no token loses its gradient."""
    ratios = (tokens.logprobs - tokens.old_logprobs).exp().detach()
    loss = -(ratios.clamp(max=max_ratio) * tokens.advantages * tokens.logprobs * tokens.weights).sum()
    return loss, {"capped": ((ratios > max_ratio) * tokens.weights).sum()}
