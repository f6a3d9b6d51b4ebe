"""The GPU path. These skip without a GPU."""

import pytest
import torch
from conftest import FAMILIES, stopping_anywhere

from apex.core import Sampling
from apex.models import LanguageModel, TorchEngine, Tuning
from apex.models.cuda_graph import GraphedStep
from apex.models.logprobs import PlainScorer
from apex.models.paged_decoder import PagedDecoder
from apex.models.probe import packs
from apex.models.sampling import Draw, sample_in_lockstep
from apex.models.tree_scorer import TreeScorer
from apex.training import OptimizerSettings
from apex.training.policy_update import PolicyUpdate, UpdateSettings

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
PROMPTS = ["Who directed it?", "Where was the director of the long film born?", "Who wrote it?"]


def sample(model):
    return [reply.turn for group in TorchEngine(model).generate(PROMPTS, Sampling(20, 1.0, 4)) for reply in group]


@pytest.mark.parametrize("lora_rank", [0, 4])
@pytest.mark.parametrize("family", [*FAMILIES, "mistral"])
def test_the_sampler_and_the_trainer_agree_also_after_an_update(tiny, family, lora_rank, caplog):
    model = stopping_anywhere(tiny(family, "cuda"))
    model.tune(Tuning(lora_rank))
    update = PolicyUpdate(model, UpdateSettings(OptimizerSettings(1e-2)))
    for step in (1, 2):
        turns = sample(model)
        sampled = [logprob for turn in turns for logprob in turn.logprobs]
        assert PlainScorer()(model, turns).logprobs.tolist() == pytest.approx(sampled, abs=0.15)
        assert update(turns, [1.0, -1.0] * 6, step)["grad_norm"] > 0
    assert packs(model) == (family != "mistral")
    assert "without CUDA graphs" not in caplog.text


@pytest.mark.parametrize("family", FAMILIES)
@torch.no_grad()
def test_a_graph_draws_what_the_eager_step_draws(tiny, family, caplog):
    model = stopping_anywhere(tiny(family, "cuda"))
    prompts, draw = model.codec.prompts(PROMPTS), Draw(torch.rand(3, 4, 20, device="cuda"), 1.0, ())
    with model.autocast():
        eager, graphed = (sample_in_lockstep(PagedDecoder(model, prompts, 4, 20), draw, r) for r in (None, GraphedStep))
    assert [ids for ids, _ in graphed] == [ids for ids, _ in eager]
    assert "without CUDA graphs" not in caplog.text


@pytest.mark.parametrize("family", FAMILIES)
def test_the_tree_gives_the_plain_gradient_in_float32(tiny, family):
    loaded, gradients = tiny(family, "cuda"), []
    model = stopping_anywhere(LanguageModel(loaded.network, loaded.codec.tokenizer))
    turns = sample(model)
    for scorer in (PlainScorer(), TreeScorer()):
        model.network.zero_grad()
        scorer(model, turns).logprobs.sum().backward()
        gradients.append(torch.cat([weight.grad.flatten() for weight in model.trainable().values()]))
    assert (gradients[0] - gradients[1]).norm() < 1e-3 * gradients[0].norm()
