"""A user's loss gets, on the fast path, the gradient of a plain implementation."""

import copy

import pytest
import torch
from conftest import FAMILIES, stopping_anywhere

from apex.core import InputError, Sampling, Turn
from apex.models import TorchEngine, Tuning
from apex.models.fast.probe import packs
from apex.rl.records import Batch
from apex.rl.update import PolicyUpdate, UpdateSettings
from apex.training import OptimizerSettings, linear_in_advantage
from apex.training.optimizer import Optimizer

PROMPTS = [f"Split this question into steps: {question}" for question in ("Who?", "Who wrote the long book?", "When?")]
TEMPERATURE = 0.05  # So cold that a random model's samples share prefixes.


def gain(advantages):
    """It is convex, and not 0 at 0, so it shows both merged copies and skipped turns."""
    return advantages.exp()


def convex_loss(tokens):
    ratios = (tokens.logprobs - tokens.old_logprobs).exp()
    return -(ratios * gain(tokens.advantages) * tokens.weights).sum(), {}


def flat_gradient(network):
    return torch.cat([weight.grad.flatten() for weight in network.parameters() if weight.requires_grad])


def plain_gradient(network, turns, advantages):
    """One sample at a time, through transformers' own forward pass."""
    for turn, own in zip(turns, advantages, strict=True):
        if network.config.is_encoder_decoder:
            logits = network(torch.tensor([turn.prompt_ids]), labels=torch.tensor([turn.ids])).logits[0]
        else:
            logits = network(torch.tensor([turn.prompt_ids + turn.ids])).logits[0, len(turn.prompt_ids) - 1 : -1]
        logprobs = (logits / TEMPERATURE).log_softmax(-1)[range(len(turn.ids)), turn.ids]
        (-(logprobs * gain(torch.tensor(own))).sum() / sum(len(turn.ids) for turn in turns)).backward()
    return flat_gradient(network)


def relative_error(model, loss, monkeypatch):
    model.tune(Tuning(0))
    plain, found = copy.deepcopy(model.network), []
    update = PolicyUpdate(model, UpdateSettings(OptimizerSettings(1, micro_batch_tokens=60)), loss=loss)
    groups = TorchEngine(model).generate(PROMPTS, Sampling(9, TEMPERATURE, 5))
    turns, draw = [reply.turn for group in groups for reply in group], torch.Generator().manual_seed(0)
    turns += turns[:4]  # Copies, which get other advantages.
    advantages = [(torch.randn(len(t.ids), generator=draw) * (i % 3 > 0)).tolist() for i, t in enumerate(turns)]
    monkeypatch.setattr(Optimizer, "apply", lambda *_: found.append(flat_gradient(model.network)) or {})
    update(Batch(1, turns, advantages, temperature=TEMPERATURE))

    assert packs(model)
    expected = plain_gradient(plain, turns, advantages)
    return (found[0] - expected).norm() / expected.norm()


@pytest.mark.parametrize("family", FAMILIES)
def test_a_loss_that_is_not_linear_in_the_advantage_has_the_plain_gradient(tiny, family, monkeypatch):
    assert relative_error(stopping_anywhere(tiny(family)), convex_loss, monkeypatch) < 1e-3


def test_that_gradient_is_lost_if_the_loss_is_wrongly_declared_linear(tiny, monkeypatch):
    declared = linear_in_advantage(lambda tokens: convex_loss(tokens))
    assert relative_error(stopping_anywhere(tiny("llama")), declared, monkeypatch) > 0.05


def one_update(model, loss):
    model.tune(Tuning(0))
    return PolicyUpdate(model, UpdateSettings(OptimizerSettings(1e-3)), loss=loss)(
        Batch(1, [Turn("", (5, 6), (7, 0))], [1.0])
    )


def test_a_losss_metrics_may_be_plain_numbers_and_hide_none_of_the_trainers(tiny):
    found = one_update(tiny("llama"), lambda tokens: (tokens.logprobs.sum(), {"mine": 0.5, "reward": 2, "kl": 3.0}))
    assert (found["mine"], found["loss/reward"], found["loss/kl"], found["kl"]) == (0.5, 2, 3, 0)
    assert "reward" not in found


@pytest.mark.parametrize(
    ("loss", "message"),
    [
        (lambda tokens: tokens.logprobs.sum(), "and a dictionary of metrics"),
        (lambda tokens: (tokens.logprobs, {}), "sum over the tokens"),
        (lambda tokens: (tokens.old_logprobs.sum(), {}), "with a gradient"),
        (lambda tokens: (tokens.logprobs.sum(), {"each": tokens.weights}), "must be one number"),
    ],
)
def test_a_loss_that_returns_the_wrong_thing_is_told_what_to_return(tiny, loss, message):
    with pytest.raises(InputError, match=message):
        one_update(tiny("llama"), loss)
