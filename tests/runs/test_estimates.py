"""What `apex doctor` expects of the GPU recipes, at their models' real sizes."""

from itertools import accumulate

import pytest
import torch
import transformers as hf

from apex.cluster.resource_request import ResourceRequest
from apex.config.compose import compose
from apex.config.schema import validate
from apex.core import Turn
from apex.models import LanguageModel, Tuning
from apex.models.logprobs import PlainScorer
from apex.models.memory import ModelSize
from apex.runs.commands.doctor import _needs
from apex.runs.estimates import Estimate
from experiments.benchmarks.harness.models import SHAPES, random_network

GIB = 2**30


def estimate(shape, card, *overrides):
    config, size = validate(compose(overrides)), ModelSize.of(random_network(SHAPES[f"qwen2.5-{shape}"], "meta"))
    runtime = config.runtime
    request = ResourceRequest(runtime.trainers, runtime.engines or 0, runtime.pool.get("actors", 0), False)
    return Estimate(config, size, size, request, card * GIB)


@pytest.mark.parametrize(
    ("recipe", "shape", "card"), [("qwen_24gb", "1.5b", 22), ("qwen_80gb", "7b", 79), ("globalrag_7b", "7b", 79)]
)
def test_a_recipe_fits_its_card(recipe, shape, card):
    needs = estimate(shape, card, f"experiment={recipe}")
    assert 0.5 < max(needs.memory().values()) / (card * GIB) < 1 and not needs.vllm_shortfalls()


@pytest.mark.parametrize(
    ("card", "overrides", "problem"),
    [
        (48, "", "vLLM needs 16.5 GiB for the planner, and its share is 13.6"),
        (54, "", "its share is 15.3"),  # The weights alone would fit.
        (80, "", None),
        (80, "engine.gpu_memory=0.5", "its share is 13.3"),
        (80, "+engine.options.dtype=float32", "vLLM needs 31.1 GiB"),
        (48, "runtime.tensor_parallel=2", None),
        (48, "runtime.placement=apart", None),
        (80, "runtime.tensor_parallel=8", "cannot split the 28 attention heads"),
    ],
)
def test_the_doctor_refuses_what_vllm_would(card, overrides, problem, tmp_path):
    random_network(SHAPES["qwen2.5-7b"], "meta").config.save_pretrained(tmp_path)
    models = [f"{role}.model={tmp_path}" for role in ("planner", "executor")]
    values = compose(["experiment=apex_7b", "retriever=bm25", *models, *overrides.split()])
    found = [each for each in _needs(values, card * GIB, is_here=False) if each.name != "disk"]
    problems = " ".join(each.detail for each in found if each.status == "problem")
    assert found[-1].detail.startswith("estimated") and (problem in problems if problem else not problems)


def small_gemma(vocabulary, **sizes):
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "head_dim": 64} | sizes
    config = hf.Gemma3TextConfig(vocab_size=vocabulary, num_attention_heads=4, num_key_value_heads=1, **sizes)
    return hf.AutoModelForCausalLM.from_config(config)


def test_the_cache_is_as_large_as_the_models_own_where_heads_are_wider_than_their_share():
    network = small_gemma(100).bfloat16()
    cache = network(torch.zeros(1, 10, dtype=torch.long), use_cache=True).past_key_values
    held = sum(layer.keys.nbytes + layer.values.nbytes for layer in cache.layers)
    assert 10 * ModelSize.of(network).cache_bytes == held


@pytest.mark.parametrize("softcap", [None, 30.0])
def test_the_plain_scorer_takes_what_its_budget_counts(tiny, softcap):
    network = small_gemma(20_000, final_logit_softcapping=softcap)
    model = LanguageModel(network, tiny("llama").codec.tokenizer, bfloat16=True)
    turns = [Turn("", (1,) * 8, (2,) * 56)] * 8
    with torch.profiler.profile(profile_memory=True) as profile:
        PlainScorer()(model, turns).logprobs.sum().backward()
    events = [event for event in profile.profiler.kineto_results.events() if event.name() == "[memory]"]
    peak = max(accumulate(event.nbytes() for event in sorted(events, key=lambda event: event.start_ns())))
    assert 0.3 < peak / (8 * 64 * ModelSize.of(network).activation_bytes(False)) <= 1


def test_the_logits_of_gemma_3_1b_stay_within_the_budgets_shares_of_a_card():
    with torch.device("meta"):
        network = small_gemma(262_144, hidden_size=1152, intermediate_size=6912, num_hidden_layers=26, head_dim=256)
    size, card, logit_bytes = ModelSize.of(network), 24 * GIB, 8 * 262_144
    assert size.weights == pytest.approx(1e9, rel=0.01)
    assert size.micro_batch_tokens(card, checkpointing=True) * logit_bytes < 0.2 * card
    assert size.scoring_tokens(size.batch_tokens(card)) * logit_bytes < 0.15 * card


def test_logits_count_only_for_a_model_that_does_not_pack(tiny):
    network = tiny("llama").network
    assert ModelSize.of(network).scoring_tokens(1000) == 1000 > ModelSize.of(network, packs=False).scoring_tokens(1000)


def test_full_tuning_of_7b_does_not_fit_one_card_and_a_cluster_run_takes_half_of_470_gb():
    assert estimate("7b", 80, "experiment=qwen_80gb", "rl.tuning.lora_rank=0").memory()["RL's update"] > 100 * GIB
    assert 200e9 < estimate("7b", 80, "experiment=apex_7b").disk() < 235e9


@pytest.mark.parametrize("family", ["llama", "gpt2", "t5"])
def test_a_size_counts_the_weights_that_tuning_trains(tiny, tiny_folder, family):
    size = ModelSize.named(str(tiny_folder(family)))
    for tuning in (Tuning(), Tuning(embeddings=False), Tuning(4)):
        (model := tiny(family)).tune(tuning)
        trained = sum(weight.numel() for weight in model.trainable().values())
        assert size.trained(tuning.lora_rank, tuning.embeddings) == pytest.approx(trained, rel=0.2)
