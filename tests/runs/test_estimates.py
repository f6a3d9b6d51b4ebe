"""What `apex doctor` expects of the GPU recipes, at their models' real sizes."""

import pytest

from apex.cluster.resource_request import ResourceRequest
from apex.config.compose import compose
from apex.config.schema import validate
from apex.models import Tuning
from apex.models.memory import ModelSize
from apex.runs.estimates import Estimate
from benchmarks.models import SHAPES, random_network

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
    assert 0.5 < max(estimate(shape, card, f"experiment={recipe}").memory().values()) / (card * GIB) < 1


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
