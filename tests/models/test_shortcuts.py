"""Every shortcut gives what the obvious code gives."""

import copy

import pytest
import torch
from conftest import FAMILIES, stopping_anywhere
from torch.fx.experimental.proxy_tensor import make_fx

from apex.core import Sampling
from apex.models import TorchEngine, Tuning
from apex.models.decoding import PlainDecoder, UncachedDecoder
from apex.models.fast import packed, paged_decoder, tree_scorer
from apex.models.fast.cpu_kernels import use_fast_kernels
from apex.models.fast.paged_decoder import PagedDecoder
from apex.models.fast.probe import packs
from apex.models.fast.tree_scorer import TreeScorer
from apex.models.logprobs import PlainScorer, score_tokens
from apex.models.sampling import Draw, sample_forking, sample_in_lockstep
from apex.rl.records import Batch
from apex.rl.update import PolicyUpdate, UpdateSettings
from apex.training import OptimizerSettings
from apex.training.distributed_context import DistributedContext
from apex.training.optimizer import Optimizer

PROMPTS = [f"Split this question into steps: {question}" for question in ("Who?", "Who wrote the long book?", "When?")]
TEMPERATURE, CLIP = 0.05, 0.2  # So cold that a random model's samples share prefixes, and some are identical.
ADVANTAGES = [1.0, -0.5, -0.5, 2.0, -2.0, *5 * [0.0], 0.3, 0.0, -1.0, 0.2, 0.5]  # The second group ties.


def uneven(model, lora_rank=0):
    """Its biases and adapters are not zero."""
    stopping_anywhere(model)
    model.tune(Tuning(lora_rank))
    nudge(model, 1)
    return model


@torch.no_grad()
def nudge(model, seed):
    draw = torch.Generator().manual_seed(seed)
    for weight in model.trainable().values():
        weight.add_(0.002 * torch.randn(weight.shape, generator=draw))


def obvious_logprobs(network, turn):
    if network.config.is_encoder_decoder:
        logits = network(torch.tensor([turn.prompt_ids]), labels=torch.tensor([turn.ids])).logits[0]
    else:
        logits = network(torch.tensor([turn.prompt_ids + turn.ids])).logits[0, len(turn.prompt_ids) - 1 : -1]
    return (logits / TEMPERATURE).log_softmax(-1)[range(len(turn.ids)), turn.ids]


def obvious_gradient(policy, sampler, reference, turns, kl_weight):
    """GRPO's, a sample at a time, through transformers' own forward pass."""
    for turn, advantage in zip(turns, ADVANTAGES, strict=True):
        logprobs = obvious_logprobs(policy, turn)
        ratio = (logprobs - obvious_logprobs(sampler, turn).detach()).exp()
        gap = obvious_logprobs(reference, turn).detach() - logprobs
        gain = torch.minimum(ratio * advantage, ratio.clamp(1 - CLIP, 1 + CLIP) * advantage)
        loss = kl_weight * (gap.exp() - gap - 1) - gain
        (loss.sum() / sum(len(turn.ids) for turn in turns)).backward()
    return flat_gradient(policy)


def flat_gradient(network):
    gradient = torch.cat([weight.grad.flatten() for weight in network.parameters() if weight.requires_grad])
    network.zero_grad()
    return gradient


@pytest.mark.parametrize(
    ("lora_rank", "kl_weight", "micro_batch_tokens"),
    [(0, 0.0, 4096), (0, 0.3, 30), (0, 0.0, 30), (4, 0.3, 30), (4, 0.0, 4096)],
)
@pytest.mark.parametrize("family", [*FAMILIES, "mistral", "mixtral"])
def test_two_updates_have_the_obvious_gradients(tiny, family, lora_rank, kl_weight, micro_batch_tokens, monkeypatch):
    model, found, policies, scored = stopping_anywhere(tiny(family)), [], [], []
    reference = copy.deepcopy(model.network)
    model.tune(Tuning(lora_rank))
    settings = UpdateSettings(
        OptimizerSettings(1, micro_batch_tokens=micro_batch_tokens),
        kl_weight=kl_weight,
        updates_per_batch=2,
    )
    update = PolicyUpdate(model, settings)
    nudge(model, 1)
    groups = TorchEngine(model).generate(PROMPTS, Sampling(9, TEMPERATURE, 5))
    turns = [reply.turn for group in groups for reply in group]

    def apply(optimizer, step):
        found.append(flat_gradient(model.network))
        policies.append(copy.deepcopy(model.network))
        nudge(model, 2)
        return {}

    def counted(scorer, model, turns, temperature, score=TreeScorer.__call__):
        scored.extend(turns if torch.is_grad_enabled() and not found else ())
        return score(scorer, model, turns, temperature)

    monkeypatch.setattr(Optimizer, "apply", apply)
    monkeypatch.setattr(TreeScorer, "__call__", counted)
    monkeypatch.setitem(tree_scorer._LOGITS_AT_ONCE, "cpu", 9000)
    update(Batch(1, turns, ADVANTAGES, temperature=TEMPERATURE))

    for gradient, policy in zip(found, policies, strict=True):
        expected = obvious_gradient(policy, policies[0], reference, turns, kl_weight)
        assert (gradient - expected).norm() < 1e-3 * expected.norm()
    assert packs(model) == (family != "mistral")
    if packs(model):  # Which samples got a forward pass in the first update.
        trained = sum(bool(advantage or kl_weight) for advantage in ADVANTAGES)
        assert len(scored) == trained


def draw_from(model, steps=20):
    noise = torch.rand(len(PROMPTS), 5, steps, generator=torch.Generator().manual_seed(0))
    return model.codec.prompts(PROMPTS), Draw(noise, 0.2, model.codec.stop_ids)


def assert_same(found, expected):
    assert [ids for ids, _ in found] == [ids for ids, _ in expected]
    for (_, ours), (_, theirs) in zip(found, expected, strict=True):
        assert ours == pytest.approx(theirs, abs=1e-3)


@pytest.mark.parametrize("lora_rank", [0, 4])
@pytest.mark.parametrize("family", FAMILIES)
@torch.no_grad()
def test_every_decoder_and_loop_draws_the_same_samples(tiny, family, lora_rank):
    model = uneven(tiny(family), lora_rank)
    prompts, draw = draw_from(model)
    expected = sample_in_lockstep(PlainDecoder(model, prompts, 5, 20), draw)
    assert len({len(ids) for ids, _ in expected}) > 2
    assert_same(sample_forking(PlainDecoder(model, prompts, 5, 20), draw), expected)
    assert_same(sample_forking(UncachedDecoder(model, prompts, 5, 20), draw), expected)
    for loop in (sample_forking, sample_in_lockstep):
        assert_same(loop(PagedDecoder(model, prompts, 5, 20), draw), expected)


@pytest.mark.parametrize("family", FAMILIES)
@torch.no_grad()
def test_a_recorded_decoding_step_replays_without_python(tiny, family):
    """What a CUDA graph needs of the step. Tracing fails if a value is read back to the host."""
    model = uneven(tiny(family))
    prompts, draw = draw_from(model)

    def traced(step):
        graphs = []
        return lambda: graphs[0]() if graphs else graphs.append(make_fx(step)())

    found = sample_in_lockstep(PagedDecoder(model, prompts, 5, 20), draw, traced)
    assert_same(found, sample_forking(PlainDecoder(model, prompts, 5, 20), draw))


@pytest.mark.parametrize("family", FAMILIES)
def test_the_packed_paths_run_in_bfloat16_over_float32_weights(tiny, family):
    model = uneven(tiny(family))
    model = type(model)(model.network, model.codec.tokenizer, bfloat16=True)
    assert packs(model)
    turns = [reply.turn for group in TorchEngine(model).generate(PROMPTS, Sampling(6, 1.0, 3)) for reply in group]
    logprobs = TreeScorer()(model, turns).logprobs
    assert logprobs.tolist() == pytest.approx([logprob for turn in turns for logprob in turn.logprobs], abs=0.2)
    logprobs.sum().backward()
    assert flat_gradient(model.network).isfinite().all()


@pytest.mark.parametrize("family", ["stablelm", "bart"])
def test_the_noise_of_bfloat16_does_not_hide_an_unsuited_model(tiny, family):
    model = tiny(family)
    assert not packs(type(model)(model.network, model.codec.tokenizer, bfloat16=True))
    assert not packs(type(model)(model.network.bfloat16(), model.codec.tokenizer, bfloat16=True))


def test_frozen_weights_are_converted_to_bfloat16_once_in_sampling(tiny):
    model = tiny("llama")
    model = type(model)(model.network, model.codec.tokenizer, bfloat16=True)
    model.tune(Tuning(embeddings=False))
    trainable, head = set(model.trainable()), list(model.network.lm_head.weight.shape)
    assert packs(model)
    with torch.profiler.profile(record_shapes=True) as profile:
        TorchEngine(model).generate(PROMPTS, Sampling(6, 1.0, 2))
    assert sum(event.name == "aten::_to_copy" and event.input_shapes[0] == head for event in profile.events()) == 1
    assert set(model.trainable()) == trainable


def test_a_shared_instruction_and_identical_samples_are_computed_once(tiny):
    model, seen = tiny("llama"), []
    assert packs(model)
    model.network.get_input_embeddings().register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0].numel()))
    turns = [reply.turn for group in TorchEngine(model).generate(PROMPTS, Sampling(6, 1e-6, 8)) for reply in group]
    sequences = [turn.prompt_ids + turn.ids[:-1] for turn in turns]
    distinct = len({ids[:end] for ids in sequences for end in range(1, len(ids) + 1)})
    assert sum(seen) == distinct < sum(map(len, sequences)) / 8
    TreeScorer()(model, turns)
    assert seen[-1] == distinct


def test_t5_encodes_prompts_end_to_end_as_it_does_with_padding(tiny, monkeypatch):
    model, rows = tiny("t5"), []
    prompts = model.codec.prompts([*PROMPTS, "Who?"] * 2)
    expected = packed._encode_padded(model, prompts)
    monkeypatch.setattr(packed, "_CPU_ENCODER_TOKENS", sum(map(len, prompts)) // 3)
    model.network.encoder.block[0].register_forward_pre_hook(lambda _, inputs: rows.append(inputs[0].shape[:2].numel()))
    states, spans = packed.encode(model, prompts)
    torch.testing.assert_close(torch.cat([states[span] for span in spans]), expected, atol=1e-5, rtol=1e-5)
    assert len(rows) > 1 and sum(rows) == sum(map(len, prompts))


def test_t5_attends_to_its_encoders_states_as_it_would_to_keys_and_values(tiny, monkeypatch):
    engine, taken, attend = TorchEngine(stopping_anywhere(tiny("t5"))), [], paged_decoder.attend_to_states
    prompts = [prompt * (2 + number) for number, prompt in enumerate(PROMPTS * 2)]
    assert packs(engine.model)
    monkeypatch.setattr(paged_decoder, "attend_to_states", lambda *given: taken.append(1) or attend(*given))
    turns = [reply.turn for group in engine.generate(prompts, Sampling(12, TEMPERATURE, 3)) for reply in group]
    assert taken and len({len(turn.ids) for turn in turns}) > 2
    for turn in turns:
        assert turn.logprobs == pytest.approx(obvious_logprobs(engine.model.network, turn).tolist(), abs=1e-3)


SHARED = [f"{'Break the question into simple steps, and never answer them. ' * 3}{prompt}" for prompt in PROMPTS * 2]
SHARED = [f"{prompt} {'Why? ' * number}" for number, prompt in enumerate(SHARED)]


@pytest.mark.parametrize("family", ["llama", "qwen2"])
def test_a_prefix_that_is_kept_once_gives_the_models_own_logprobs(tiny, family):
    model = stopping_anywhere(tiny(family))
    assert packs(model) and paged_decoder.prefix_kept_once(model, model.codec.prompts(SHARED))
    turns = [
        reply.turn for group in TorchEngine(model).generate(SHARED, Sampling(20, TEMPERATURE, 2)) for reply in group
    ]
    assert len({len(turn.ids) for turn in turns}) > 3
    for turn in turns:
        assert turn.logprobs == pytest.approx(obvious_logprobs(model.network, turn).tolist(), abs=1e-3)


@pytest.mark.parametrize(("lora_rank", "checkpointing"), [(0, False), (0, True), (4, False)])
def test_an_update_computes_a_shared_prefix_once_and_has_the_plain_gradient(
    tiny, lora_rank, checkpointing, monkeypatch
):
    engine = TorchEngine(stopping_anywhere(tiny("llama")))
    turns = [reply.turn for group in engine.generate(SHARED, Sampling(12, 1.0, 3)) for reply in group]
    gradients, seen = [], []
    monkeypatch.setattr(Optimizer, "apply", lambda own, _: gradients.append(flat_gradient(own.model.network)) or {})
    for scorer in (PlainScorer(), TreeScorer()):
        (model := tiny("llama")).tune(Tuning(lora_rank))
        settings = UpdateSettings(OptimizerSettings(1, micro_batch_tokens=40))
        update = PolicyUpdate(model, settings, scorer, workers=DistributedContext(checkpointing))
        seen.clear()
        model.network.get_input_embeddings().register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0].numel()))
        update(Batch(1, turns, [(-1.0) ** number * number for number in range(len(turns))]))
    assert (gradients[1] - gradients[0]).norm() < 1e-4 * gradients[0].norm()
    assert len(seen) > 3 and seen[0] >= 64 > max(seen[1:])


def test_bfloat16_on_a_cpu_samples_and_scores_as_float32_does_but_for_rounding(tiny):
    exact = stopping_anywhere(tiny("llama"))
    model = stopping_anywhere(type(exact)(exact.network, exact.codec.tokenizer, bfloat16=True))
    turns = [reply.turn for group in TorchEngine(model).generate(SHARED, Sampling(8, 1.0, 2)) for reply in group]
    expected = PlainScorer()(exact, turns).logprobs.tolist()
    assert [value for turn in turns for value in turn.logprobs] == pytest.approx(expected, abs=0.02)
    assert TreeScorer()(model, turns).logprobs.tolist() == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_log_probs_in_slices_have_autograds_gradient_even_for_a_near_certain_token(dtype, monkeypatch):
    monkeypatch.setattr("apex.models.logprobs._SLICE_LOGITS", {"cpu": 100})
    logits = torch.randn(7, 50, generator=torch.Generator().manual_seed(0)).to(dtype)
    logits[6, 3] = 9
    rows, tokens, weights = torch.tensor([6, 0, 0, 0, 3, 4]), torch.tensor([3, 1, 1, 2, 49, 0]), torch.arange(1.0, 7.0)
    ours, theirs = logits.clone().requires_grad_(), logits.double().requires_grad_()
    found, is_top = score_tokens(ours.clone(), rows, tokens, 0.7)
    expected = (theirs / 0.7).log_softmax(-1)[rows, tokens]
    (found @ weights + expected @ weights.double()).backward()
    assert torch.allclose(found.double(), expected, atol=1e-5) and is_top.equal(logits.argmax(-1)[rows] == tokens)
    assert torch.allclose(ours.grad.double(), theirs.grad, rtol=0.01, atol=1e-9)


@pytest.mark.parametrize(("bias", "frozen"), [(True, False), (False, False), (False, True)])
def test_a_large_layer_has_torchs_own_product_and_gradients(bias, frozen):
    torch.manual_seed(0)
    plain = torch.nn.Linear(256, 300, bias).requires_grad_(not frozen)
    use_fast_kernels(fast := copy.deepcopy(plain))
    states, found = torch.randn(3, 256, 70).mT, []
    for layer in (plain, fast):
        output = layer(input := states.clone().requires_grad_())
        (output.sum() + output.mT.square().sum()).backward()
        found.append([output, input.grad, *(weight.grad for weight in layer.parameters() if not frozen)])
    torch.testing.assert_close(*found, atol=1e-3, rtol=1e-4)
