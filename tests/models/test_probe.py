"""The probe of the fast paths gives a model in bfloat16 the verdict that it would get in float32."""

import pytest
import torch
from conftest import FAMILIES

from apex.models import LanguageModel, Tuning
from apex.models.fast import paged_decoder, probe, tree_attention


@pytest.fixture(autouse=True)
def _no_earlier_verdicts(monkeypatch):
    monkeypatch.setattr(probe, "_packing", set())


def in_bfloat16(name):
    return LanguageModel.load(str(name), "cpu", frozen=True, precision="bfloat16")


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("lora_rank", [0, 4])
def test_a_right_model_passes_however_much_bfloat16_rounds_its_logits(tiny_folder, family, lora_rank):
    model = in_bfloat16(tiny_folder(family))
    for weight in model.network.parameters():
        weight.mul_(4 if weight.ndim == 2 and family != "t5" else 1)
    model.network.get_output_embeddings().weight.mul_(1 if family == "t5" else 8)
    if lora_rank:
        model.tune(Tuning(lora_rank))
    before = {name: weight.clone() for name, weight in model.network.state_dict().items()}
    assert probe.packs(model)
    torch.testing.assert_close(model.network.state_dict(), before, rtol=0, atol=0)


@pytest.mark.parametrize("name", ["HuggingFaceTB/SmolLM2-135M-Instruct", "google/flan-t5-small"])
def test_a_pretrained_model_in_bfloat16_passes_with_room_to_spare(name, monkeypatch):
    monkeypatch.setattr(probe, "_TOLERANCE", probe._TOLERANCE / 10)
    assert probe.packs(in_bfloat16(name))


@pytest.mark.parametrize("path", [tree_attention, paged_decoder])
@pytest.mark.parametrize("family", FAMILIES)
def test_a_fault_far_below_the_rounding_of_bfloat16_is_caught(tiny_folder, family, path, monkeypatch, caplog):
    attend = path.attend
    monkeypatch.setattr(path, "attend", lambda *given: attend(*given) * 1.05)
    assert not probe.packs(in_bfloat16(tiny_folder(family)))
    assert 0 < float(caplog.text.split("changes its log-probs by ")[1].split()[0]) < 0.1
