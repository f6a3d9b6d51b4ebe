"""The GPU path. These skip without a GPU, unless APEX_TEST_DEVICE=cpu has the CPU stand in for one."""

import os
from dataclasses import replace
from functools import cache, partial

import pytest
import torch
from conftest import FAMILIES, stopping_anywhere

from apex.config.compose import CONF, compose
from apex.config.schema import validate
from apex.config.targets import factory
from apex.core import Sampling
from apex.core.background import in_background
from apex.models import LanguageModel, TorchEngine, Tuning
from apex.models.fast.cuda_graph import GraphedStep
from apex.models.fast.paged_decoder import PagedDecoder
from apex.models.fast.probe import packs
from apex.models.fast.tree_scorer import TreeScorer
from apex.models.logprobs import PlainScorer
from apex.models.sampling import Draw, sample_in_lockstep
from apex.rl.advantages import centred
from apex.rl.records import Batch
from apex.rl.update import PolicyUpdate, UpdateSettings
from apex.training import (
    Checkpoints,
    Demonstration,
    DpoSettings,
    DpoTrainer,
    Learner,
    OptimizerSettings,
    Preference,
    SftSettings,
    SftTrainer,
    fit,
)
from apex.training.distributed_context import DistributedContext
from apex.training.optimizer import Optimizer

DEVICE = os.environ.get("APEX_TEST_DEVICE", "cuda")
pytestmark = pytest.mark.skipif(DEVICE == "cuda" and not torch.cuda.is_available(), reason="needs a GPU")
needs_graphs = pytest.mark.skipif(DEVICE != "cuda", reason="needs CUDA graphs")

ALGORITHMS = sorted(path.stem for path in (CONF / "algorithm").glob("*.yaml"))
TOLERANCES = {"float32": 2e-3, "bfloat16": 0.1}
"""How far a gradient may be from the CPU's in float32, as a share of its norm."""
OPTIMIZER = OptimizerSettings(1e-2, micro_batch_tokens=64)
REPLIES = ["Who directed it?\nWhere was #1 born?", "Where was it born?", "Who wrote the long book?"]
REWARDS = [1.0, 0.0, 0.2, 0.7, 0.5, 0.5, 0.5, 0.5, 0.0, 0.1, 0.9, 0.3]  # The second group ties.
PROMPTS = ["Who directed it?", "Where was the director of the long film born?", "Who wrote it?"]


def sample(model):
    return [reply.turn for group in TorchEngine(model).generate(PROMPTS, Sampling(20, 1.0, 4)) for reply in group]


@pytest.mark.parametrize("lora_rank", [0, 4])
@pytest.mark.parametrize("family", [*FAMILIES, "mistral"])
def test_the_sampler_and_the_trainer_agree_also_after_an_update(tiny, family, lora_rank, caplog):
    model = stopping_anywhere(tiny(family, DEVICE))
    model.tune(Tuning(lora_rank))
    update = PolicyUpdate(model, UpdateSettings(OptimizerSettings(1e-2)))
    for step in (1, 2):
        turns = sample(model)
        sampled = [logprob for turn in turns for logprob in turn.logprobs]
        assert PlainScorer()(model, turns).logprobs.tolist() == pytest.approx(sampled, abs=0.15)
        assert update(Batch(step, turns, [1.0, -1.0] * 6))["grad_norm"] > 0
    assert packs(model) == (family != "mistral")
    assert "without CUDA graphs" not in caplog.text


@needs_graphs
@pytest.mark.parametrize("family", FAMILIES)
@torch.no_grad()
def test_a_graph_draws_what_the_eager_step_draws(tiny, family, caplog):
    model = stopping_anywhere(tiny(family, DEVICE))
    prompts, draw = model.codec.prompts(PROMPTS), Draw(torch.rand(3, 4, 20, device=DEVICE), 1.0, ())
    with model.autocast():
        eager, graphed = (sample_in_lockstep(PagedDecoder(model, prompts, 4, 20), draw, r) for r in (None, GraphedStep))
    assert [ids for ids, _ in graphed] == [ids for ids, _ in eager]
    assert "without CUDA graphs" not in caplog.text


@pytest.mark.parametrize("family", FAMILIES)
def test_the_tree_gives_the_plain_gradient_in_float32(tiny, family):
    loaded, gradients = tiny(family, DEVICE), []
    model = stopping_anywhere(LanguageModel(loaded.network, loaded.codec.tokenizer))
    turns = sample(model)
    for scorer in (PlainScorer(), TreeScorer()):
        model.network.zero_grad()
        scorer(model, turns).logprobs.sum().backward()
        gradients.append(torch.cat([weight.grad.flatten() for weight in model.trainable().values()]))
    assert (gradients[0] - gradients[1]).norm() < 1e-3 * gradients[0].norm()


@torch.no_grad()
def nudge(model, seed):
    """Move the trainable weights, by the same amounts on every device."""
    draw = torch.Generator().manual_seed(seed)
    for weight in model.trainable().values():
        weight.add_(0.005 * torch.randn(weight.shape, generator=draw).to(weight.device))


@pytest.fixture
def compare(tiny_folder, monkeypatch):
    """Checks that a trainer's gradients on the device are those of plain padded batches on the CPU, in float32.

    `prepare(model, turns, plain)` makes a trainer, and returns what takes a step with it. A fixed nudge stands in for
    AdamW, which would turn the rounding in a tiny gradient into a whole step, and so part the two models.
    """

    def gradients(model, prepare, turns, plain):
        found = []

        def apply(optimizer, step):
            found.append(torch.cat([weight.grad.flatten() for weight in model.trainable().values()]).cpu())
            model.network.zero_grad()
            nudge(model, 1 + len(found))
            return {}

        with monkeypatch.context() as patch:
            patch.setattr(Optimizer, "apply", apply)
            if plain:
                patch.setattr("apex.training.offline.best_scorer", lambda _: PlainScorer())
            step = prepare(model, turns, plain)
            for name, weight in model.trainable().items():
                if "lora_A" in name:  # Each device may have drawn its own.
                    weight.detach().zero_()
            nudge(model, 1)  # Away from the reference.
            step()
        return found

    def check(family, precision, prepare):
        load = partial(LanguageModel.load, str(tiny_folder(family)))
        plain, model = stopping_anywhere(load("cpu")), stopping_anywhere(load(DEVICE, precision=precision))
        turns = sample(plain)
        pairs = list(zip(gradients(model, prepare, turns, False), gradients(plain, prepare, turns, True), strict=True))
        assert pairs and packs(model) and model.dtype == getattr(torch, precision)
        assert all(found.isfinite().all() for found, _ in pairs)
        # From the second update on, the rounding of bfloat16 decides which tokens near a clip's edge count.
        for found, expected in pairs if precision == "float32" else pairs[:1]:
            assert (found - expected).norm() < TOLERANCES[precision] * expected.norm()

    return check


@cache
def rl_settings(algorithm):
    return replace(validate(compose([f"algorithm={algorithm}"])).rl, optimizer=OPTIMIZER)


def policy_update(settings, model, turns, plain, lora_rank=0, as_on_a_cluster=False):
    model.tune(Tuning(lora_rank))
    workers = DistributedContext(activation_checkpointing=as_on_a_cluster and not plain)
    scorer, loss = PlainScorer() if plain else None, factory("rl.loss", settings.loss, positional=1).bound()
    update = PolicyUpdate(model, settings, scorer, workers=workers, off_policy=as_on_a_cluster, loss=loss)
    how = settings.advantage["scale_advantages"], settings.advantage["baseline"]
    advantages = [value for at in (0, 4, 8) for value in centred(REWARDS[at : at + 4], *how)]
    return partial(update, Batch(1, turns, advantages, 20, settings.temperature))


@pytest.mark.parametrize("precision", TOLERANCES)
@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("family", ["qwen2"])
def test_every_algorithm_has_the_plain_gradient(compare, family, algorithm, precision):
    compare(family, precision, partial(policy_update, rl_settings(algorithm)))


@pytest.mark.parametrize("precision", TOLERANCES)
@pytest.mark.parametrize("as_on_a_cluster", [False, True], ids=["in_place", "checkpointed_off_policy"])
@pytest.mark.parametrize("lora_rank", [0, 4])
@pytest.mark.parametrize("family", ["qwen2", "t5"])
def test_a_kl_term_has_the_plain_gradient(compare, family, lora_rank, as_on_a_cluster, precision):
    settings = replace(rl_settings("grpo"), kl_weight=2.0, updates_per_batch=2)
    compare(family, precision, partial(policy_update, settings, lora_rank=lora_rank, as_on_a_cluster=as_on_a_cluster))


@pytest.mark.parametrize("precision", TOLERANCES)
@pytest.mark.parametrize("lora_rank", [0, 4])
@pytest.mark.parametrize("family", ["qwen2", "t5"])
def test_sft_has_the_plain_gradient(compare, family, lora_rank, precision):
    def prepare(model, turns, plain):
        settings = SftSettings(OPTIMIZER, Tuning(lora_rank), batch_size=3)
        return partial(SftTrainer(model, list(map(Demonstration, PROMPTS, REPLIES)), [], settings).step, 1)

    compare(family, precision, prepare)


@pytest.mark.parametrize("precision", TOLERANCES)
@pytest.mark.parametrize("lora_rank", [0, 4])
@pytest.mark.parametrize("family", ["qwen2", "t5"])
def test_dpo_has_the_plain_gradient(compare, family, lora_rank, precision):
    def prepare(model, turns, plain):
        pairs = [Preference((turns[i], turns[i + 1]), (turns[i + 2],)) for i in (0, 4, 8)]
        settings = DpoSettings(OPTIMIZER, Tuning(lora_rank), batch_size=3, beta=0.5, imitation=0.1)
        return partial(DpoTrainer(model, pairs, settings).step, 1)

    compare(family, precision, prepare)


@pytest.mark.parametrize("precision", TOLERANCES)
@pytest.mark.parametrize("family", ["qwen2"])
def test_sft_resumes_from_a_checkpoint_and_its_saved_model_recites_it(tiny_folder, family, precision, tmp_path):
    shown = list(map(Demonstration, PROMPTS, REPLIES))
    for epochs in (30, 60):
        model = LanguageModel.load(str(tiny_folder(family)), DEVICE, precision=precision)
        settings = SftSettings(OptimizerSettings(5e-3), epochs=epochs, batch_size=3, patience=0)
        trainer, steps = SftTrainer(model, shown, shown, settings), []
        trainer.step = lambda step, take=trainer.step, steps=steps: steps.append(step) or take(step)
        fit(
            trainer,
            replace(trainer.schedule, validate_every=30),
            Learner(trainer.optimizer, Checkpoints(tmp_path / "checkpoints", 30)),
        )
    assert steps == list(range(31, 61))
    model.save(tmp_path / "model")
    engine = TorchEngine(LanguageModel.load(str(tmp_path / "model"), DEVICE, frozen=True, precision=precision))
    assert [reply.text for (reply,) in engine.generate(PROMPTS, Sampling(32, 0.0))] == REPLIES


@needs_graphs
def test_another_thread_may_use_the_gpu_while_a_graph_is_recorded(caplog):
    count, sums = torch.zeros((), device="cuda"), []

    def step():
        count.add_(1)
        sums.append(in_background(lambda: torch.ones(2**24, device="cuda").sum().item()).result())

    advance = GraphedStep(step)
    for _ in range(4):
        advance()
    assert count.item() == 4 and sums == [2**24] * 2
    assert "without CUDA graphs" not in caplog.text


@needs_graphs
def test_a_step_that_no_graph_can_hold_runs_eagerly_and_leaves_the_gpu_sound(caplog):
    count, seen = torch.zeros((), device="cuda"), []
    advance = GraphedStep(lambda: seen.append(count.add_(1).item()))
    for _ in range(3):
        advance()
    assert seen == [1, 2, 3] and "without CUDA graphs" in caplog.text
    assert 0 < torch.rand(100, device="cuda").mean().item() < 1

    torch.cuda.empty_cache()
    reserved = torch.cuda.memory_reserved()
    torch.empty(2**28, device="cuda")
    torch.cuda.empty_cache()
    assert torch.cuda.memory_reserved() <= reserved
