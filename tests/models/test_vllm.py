"""Two vLLM engines in one process, which skips without vLLM, and the way in which vLLM is installed."""

import gc
import subprocess
from importlib.util import find_spec

import pytest
import torch
import transformers as hf
from conftest import ROOT

from apex.core import Sampling
from apex.models import VllmEngine


@pytest.mark.skipif(not find_spec("vllm"), reason="needs vLLM")
def test_an_engine_goes_on_with_its_latest_weights_after_another_is_closed_or_dropped(tiny, tmp_path):
    sizes = {"hidden_size": 128, "intermediate_size": 128, "num_hidden_layers": 2, "num_attention_heads": 2}
    config = hf.LlamaConfig(vocab_size=960, max_position_embeddings=48, **sizes)  # Fewer than `max_tokens`.
    (network := hf.AutoModelForCausalLM.from_config(config)).save_pretrained(tmp_path)
    tiny("llama").codec.tokenizer.save_pretrained(tmp_path)

    def new_engine():
        return VllmEngine(str(tmp_path), gpu_memory=0.2, options={"enforce_eager": True, "dtype": "float32"})

    def logprobs(engine):
        return engine.generate(["Who wrote it?"], Sampling(4, 0.0))[0][0].turn.logprobs

    closed, dropped, kept = new_engine(), new_engine(), new_engine()
    untrained = logprobs(closed)
    kept.load_weights({name: w.detach() + 0.05 * torch.randn_like(w) for name, w in network.named_parameters()})
    trained = logprobs(kept)
    assert trained != pytest.approx(untrained, abs=1e-2)
    closed.close()
    assert logprobs(kept) == pytest.approx(trained, abs=1e-4)
    assert logprobs(dropped) == pytest.approx(untrained, abs=1e-4)
    del dropped
    gc.collect()
    assert logprobs(kept) == pytest.approx(trained, abs=1e-4)
    kept.close()


def test_vllm_is_installed_apart_from_the_tested_libraries_with_the_clone_editable():
    command = ["make", "--dry-run", "--always-make", "install-vllm"]
    steps = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout
    assert ".venv-vllm/bin/pip install -c docker/constraints-cuda.txt -e '.[vllm]'" in steps
    assert ".venv" not in steps.replace(".venv-vllm", "")
