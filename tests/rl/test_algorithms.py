"""Advantages and losses, against each paper's formula."""

import math

import pytest
import torch

from apex.core import Episode, Example, Score
from apex.rl.losses import PolicyTokens, clipped_loss, token_weights
from apex.training import Rollout, group_advantages


def tokens(ratios, advantages, lengths, average="token"):
    turns = torch.arange(len(lengths)).repeat_interleave(torch.tensor(lengths))
    weights = torch.tensor(token_weights(lengths, average, max_new_tokens=10))
    logprobs = torch.tensor(ratios).log().requires_grad_()
    return PolicyTokens(logprobs, torch.zeros(len(ratios)), torch.tensor(advantages)[turns], weights[turns], turns)


def rollout(score, weights):
    return Rollout(Example("1", "Who?", ()), Episode("Who?", None), score, weights)


def group(*rewards):
    return [rollout(Score(reward, {}), {}) for reward in rewards]


def gradient(batch, clip=(0.2, 0.2), ratio="token"):
    loss, _ = clipped_loss(batch, ratio, *clip)
    loss.backward()
    return batch.logprobs.grad.tolist()


@pytest.mark.parametrize("baseline", ["mean", "leave_one_out"])
@pytest.mark.parametrize("rewards", [[0.7] * 7, [torch.tensor(0.7).item()] * 7, [0.1 + 0.2, 0.3], [5.0]])
def test_a_tied_group_has_no_advantage(rewards, baseline):
    assert group_advantages(group(*rewards), baseline=baseline) == [0.0] * len(rewards)


def test_advantages_are_standard_scores_within_each_group():
    narrow, wide = group(0, 1, 2), group(10, 30, 20)
    assert group_advantages(narrow) + group_advantages(wide) == pytest.approx([-1, 0, 1, -1, 1, 0], abs=1e-3)
    assert [group_advantages(each, scale_advantages=False) for each in (narrow, wide)] == [[-1, 0, 1], [-10, 10, 0]]
    with pytest.raises(FloatingPointError):
        group_advantages(group(math.nan, 1))


def test_rloo_measures_each_reward_from_the_mean_of_the_others():
    assert group_advantages(group(1, 2, 6), "leave_one_out", False) == pytest.approx([1 - 4, 2 - 3.5, 6 - 1.5])


def test_a_normalised_term_has_the_say_of_its_weight_whatever_its_scale():
    scores = [Score(0, {"big": 100.0 * n, "small": -0.1 * n, "left_out": None}) for n in range(3)]
    rollouts = [rollout(score, {"big": 1, "small": 3, "left_out": 1}) for score in scores]
    assert group_advantages(rollouts, scale_advantages=False, normalize_terms=True) == pytest.approx(
        [2, 0, -2], abs=0.01
    )


def test_the_ratio_is_clipped_only_in_the_direction_of_the_advantage():
    batch = tokens([1.5, 1.5, 0.5, 0.5], [1.0, -1, 1, -1], [1] * 4)
    assert gradient(batch) == pytest.approx([0, 1.5 / 4, -0.5 / 4, 0])
    assert clipped_loss(batch)[1]["clipped"] == 0.5


def test_dapo_lets_a_ratio_rise_further_than_it_may_fall():
    assert gradient(tokens([1.25, 0.75], [1.0, -1], [1, 1]), (0.2, 0.28)) == pytest.approx([-1.25 / 2, 0])


@pytest.mark.parametrize(
    ("average", "short", "long"), [("token", 1 / 4, 1 / 4), ("sequence", 1 / 2, 1 / 6), ("constant", 1 / 20, 1 / 20)]
)
def test_each_average_weighs_a_short_and_a_long_plan_as_its_paper_does(average, short, long):
    assert gradient(tokens([1.0] * 4, [-1.0, -1], [1, 3], average)) == pytest.approx([short, long, long, long])


def test_gspo_clips_whole_plans_by_the_geometric_mean_of_their_ratios():
    batch = tokens([2.2, 0.55, 1.0, 1.69], [1.0, 1], [2, 2], "sequence")
    assert gradient(batch, ratio="sequence") == pytest.approx([-1.1 / 4, -1.1 / 4, 0, 0])
