"""The two terms of DecisionRank's loss."""

import torch
from torch import Tensor


def ranknet_loss(scores: Tensor, ranks: Tensor) -> Tensor:
    """Return each list's RankNet loss, a weighted mean over its pairs.

    `scores` and the teacher's `ranks`, which count from 1, are [lists, depth].
    """
    gains = 1 / torch.log2(1.0 + ranks)
    weights = (gains[:, :, None] - gains[:, None, :]).clamp(min=0)
    losses = torch.nn.functional.softplus(scores[:, None, :] - scores[:, :, None])
    return (weights * losses).sum((1, 2)) / weights.sum((1, 2))


def on_policy_loss(scores: Tensor, teacher: Tensor) -> Tensor:
    """Return each list's mean over ranks of KL(student, teacher), among the passages not yet picked.

    `scores` [lists, depth] are in the student's own order. `teacher` [lists, depth, depth] has, for each rank, the
    teacher's logits for those same passages, once it has been made to pick the student's earlier ones.
    """
    left = torch.ones_like(teacher, dtype=torch.bool).triu()
    own, other = (
        side.masked_fill(~left, -1e9).log_softmax(-1) for side in (scores[:, None].expand_as(teacher), teacher)
    )
    return (own.exp() * (own - other)).sum(-1).mean(-1)
