"""Sampling, scoring and an update take the branches for a GPU on a stand-in device, and give the CPU's results."""

import pytest
import torch
from conftest import stopping_anywhere
from support.stand_in_device import DEVICE, DeviceError, move_to_device, stand_in_device

from apex.core import Sampling
from apex.models import TorchEngine, Tuning
from apex.models.fast import probe, tree_attention
from apex.models.fast.paged_decoder import PagedDecoder
from apex.rl.records import Batch
from apex.rl.update import PolicyUpdate, UpdateSettings
from apex.training import OptimizerSettings

PROMPTS = ["Who directed it?", "Where was the director of the long film born?"]
REPLIES = ["It was her.", "In Oslo."]


def update(model, turns):
    """Take one step of RL, and return the norm of its gradient."""
    settings = UpdateSettings(OptimizerSettings(1e-3))
    return PolicyUpdate(model, settings)(Batch(1, turns, [1.0, -0.5] * (len(turns) // 2)))["grad_norm"]


def work(model):
    """Sample, score, update and score again. Return the sampled ids, and all the numbers."""
    engine = TorchEngine(model)

    def scores():
        return [logprob for reply in engine.score(PROMPTS, REPLIES) for logprob in reply.turn.logprobs]

    turns = [reply.turn for group in engine.generate(PROMPTS, Sampling(10, 1.0, 2)) for reply in group]
    numbers = {"sampled": [logprob for turn in turns for logprob in turn.logprobs], "scored": scores()}
    numbers |= {"gradient": [update(model, turns)], "updated": scores()}
    return [turn.ids for turn in turns], numbers


@pytest.fixture
def compare(tiny, monkeypatch):
    """Gives a function that checks the device's results against the CPU's. `plant` first puts a fault in the code."""
    monkeypatch.setattr(probe, "_packing", set())

    def check(family, lora_rank=0, plant=lambda: None):
        on_cpu, model = (stopping_anywhere(tiny(family)) for _ in range(2))
        for each in (on_cpu, model):
            each.tune(Tuning(lora_rank))
        expected_ids, expected = work(on_cpu)
        assert expected["updated"] != pytest.approx(expected["scored"], abs=5e-3)
        with stand_in_device() as device:
            move_to_device(model.network)
            assert model.device == DEVICE and probe.packs(model) == probe.packs(on_cpu)
            plant()
            ids, numbers = work(model)
        assert ids == expected_ids, "the samples differ"
        for name, values in numbers.items():
            assert values == pytest.approx(expected[name], abs=1e-3, rel=1e-4), f"the {name} numbers differ"
        return device

    return check


@pytest.mark.parametrize(("family", "lora_rank"), [("qwen2", 0), ("qwen2", 4), ("t5", 0), ("gpt2", 0), ("mistral", 0)])
def test_the_device_gives_the_results_of_the_cpu(compare, family, lora_rank):
    assert bool(compare(family, lora_rank).replays) == (family != "mistral")


def test_a_tensor_left_on_the_cpu_is_caught(compare, monkeypatch):
    mask_bias = tree_attention.mask_bias
    with pytest.raises(DeviceError, match="two devices"):
        compare("qwen2", plant=lambda: monkeypatch.setattr(tree_attention, "mask_bias", lambda *a: mask_bias(*a).cpu()))


def test_a_read_by_the_host_within_a_graph_is_caught(compare, monkeypatch):
    regroup = PagedDecoder.regroup

    def never_final(decoder, parents, final=False):
        regroup(decoder, parents)

    with pytest.raises(DeviceError, match="within a graph"):
        compare("qwen2", plant=lambda: monkeypatch.setattr(PagedDecoder, "regroup", never_final))


def test_state_that_a_graph_cannot_advance_is_caught(compare, monkeypatch):
    step = PagedDecoder.step

    def not_in_place(decoder, tokens):
        decoder._next_slot = torch.clone(decoder._next_slot)
        return step(decoder, tokens)

    with pytest.raises(AssertionError, match="differ"):
        compare("qwen2", plant=lambda: monkeypatch.setattr(PagedDecoder, "step", not_in_place))
