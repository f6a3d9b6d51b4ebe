"""The CPU's own kernels give torch's results, whatever has happened to the weights."""

import pytest
import torch
from transformers.activations import NewGELUActivation

from apex.core import Sampling
from apex.models import LanguageModel, TorchEngine, Tuning
from apex.models.fast.cpu_kernels import blocked_weights, use_fast_kernels
from apex.models.fast.probe import packs


def fast_layer(bias=True):
    torch.manual_seed(0)
    network = torch.nn.Sequential(torch.nn.Linear(48, 100, bias))
    use_fast_kernels(network)
    return network


def agrees(network, rows):
    with torch.no_grad(), blocked_weights(network):
        plain = torch.nn.functional.linear(rows, network[0].weight, network[0].bias)
        return torch.allclose(network(rows), plain, atol=1e-5)


@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize("shape", [(1,), (7,), (1, 33), (3, 5), (160,), (161,), (0,)])
def test_a_product_is_torchs_for_any_number_of_rows(shape, bias):
    assert agrees(fast_layer(bias), torch.randn(*shape, 96)[..., ::2])


def test_a_fused_optimizers_step_is_seen_by_the_next_product():
    network, rows = fast_layer().requires_grad_(False), torch.randn(4, 48)
    assert agrees(network, rows)
    optimizer = torch.optim.AdamW(network.requires_grad_(True).parameters(), lr=0.1, fused=True)
    for _ in range(2):
        network(rows).sum().backward()
        optimizer.step()
        assert agrees(network, rows)
    assert agrees(network.requires_grad_(False), rows)


@pytest.mark.parametrize("family", ["llama", "t5"])
def test_a_frozen_engine_samples_from_the_weights_that_it_was_last_given(tiny_folder, family):
    used, fresh = (TorchEngine(LanguageModel.load(str(tiny_folder(family)), "cpu", frozen=True)) for _ in "ab")
    request = ["Who wrote it?", "Where?"], Sampling(6, 1.0, samples=2)
    before = used.generate(*request)
    weights = {name: weight + 0.1 * torch.randn_like(weight) for name, weight in used.model.network.named_parameters()}
    used.load_weights(weights)
    fresh.load_weights(weights)
    assert used.generate(*request) == fresh.generate(*request) != before


def test_a_frozen_model_that_is_then_tuned_samples_from_its_merged_weights(tiny_folder, tmp_path):
    engine = TorchEngine(LanguageModel.load(str(tiny_folder("llama")), "cpu", frozen=True))
    request = ["Who wrote it?"], Sampling(6, 1.0, samples=2)
    before = engine.generate(*request)
    engine.model.tune(Tuning(4))
    for weight in engine.model.trainable().values():
        weight.data.normal_(std=0.1)
    engine.model.save(tmp_path / "merged")
    assert engine.generate(*request) == TorchEngine.load(str(tmp_path / "merged"), "cpu").generate(*request) != before


def test_a_model_with_another_config_is_probed_anew(tiny):
    assert packs(tiny("llama"))
    capped = tiny("llama")
    capped.network.config.final_logit_softcapping = 30.0
    assert not packs(capped)


@pytest.mark.parametrize("gradient", [True, False])
def test_gelu_is_that_of_transformers(gradient):
    layer, values = torch.nn.Module(), torch.cat([torch.linspace(-12, 12, 999), torch.tensor([-1e6, 1e6])])
    layer.act = NewGELUActivation()
    expected = layer.act(values)
    use_fast_kernels(layer)
    with torch.set_grad_enabled(gradient):
        assert torch.allclose(layer.act(values), expected, atol=1e-6)
