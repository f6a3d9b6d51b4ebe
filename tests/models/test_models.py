import shutil

import pytest
import torch
import transformers as hf
from conftest import FAMILIES
from huggingface_hub import is_offline_mode
from transformers import AutoConfig, AutoTokenizer

from apex.agents.plan_format import PlanFormat
from apex.core import InputError, Plan, Sampling, Turn
from apex.models import CrossEncoder, LanguageModel, SentenceEncoder, TorchEngine, Tuning
from apex.models.fast import tree_scorer
from apex.models.fast.probe import best_scorer
from apex.models.fast.tree_scorer import TreeScorer
from apex.models.loading import pretrained
from apex.models.logprobs import PlainScorer
from apex.models.text import TextCodec

PROMPTS = ["Who directed it?", "Where was the director of the long film born?", "Who wrote it?"]
TURNS = [
    Turn("", prompt, ids)
    for prompt in ((5, 6, 7), (5, 6, 8, 9, 10), (11,))
    for ids in ((20, 21, 22, 0), (20, 21, 22, 0), (20, 23, 0), (0,), (24, 25, 26, 27, 28))
]


def gradient(model, scorer, turns=TURNS):
    model.network.zero_grad()
    logprobs = scorer(model, turns, 0.7).logprobs
    (logprobs * torch.linspace(-1, 1, len(logprobs))).sum().backward()
    return torch.cat([weight.grad.flatten() for weight in model.trainable().values()])


@pytest.mark.parametrize("family", [*FAMILIES, "bart", "bloom", "mistral", "mamba"])
def test_the_sampler_and_the_trainer_agree_on_logprobs(tiny, family):
    model = tiny(family)
    groups = TorchEngine(model).generate(PROMPTS, Sampling(10, temperature=0.6, samples=4, seed=1))
    turns = [reply.turn for group in groups for reply in group]
    sampled = torch.tensor([logprob for turn in turns for logprob in turn.logprobs])
    for scorer in (PlainScorer(), best_scorer(model)):
        torch.testing.assert_close(scorer(model, turns, 0.6).logprobs, sampled, atol=1e-4, rtol=0)


@pytest.mark.parametrize("family", FAMILIES)
def test_greedy_decoding_equals_transformers_own(tiny, family):
    model = tiny(family)
    for (reply,) in TorchEngine(model).generate(PROMPTS, Sampling(8)):
        prompt = torch.tensor([reply.turn.prompt_ids])
        expected = model.network.generate(prompt, attention_mask=torch.ones_like(prompt), max_new_tokens=8)[0]
        assert reply.turn.ids == tuple(expected[1 if model.encoder_decoder else prompt.shape[1] :].tolist())


def test_samples_follow_the_distribution_and_not_the_batching(tiny):
    model, sampling = tiny("gpt2"), Sampling(1, temperature=0.05, samples=4000, seed=3)
    group = TorchEngine(model).generate(PROMPTS[:1], sampling)[0]
    likeliest = max(group, key=lambda reply: reply.turn.logprobs)
    share = sum(reply.turn.ids == likeliest.turn.ids for reply in group) / len(group)
    assert share == pytest.approx(torch.tensor(likeliest.turn.logprobs[0]).exp().item(), abs=0.03)

    def ids(budget):
        groups = TorchEngine(model, budget).generate(PROMPTS, Sampling(6, 1.0, 3, seed=5))
        return [reply.turn.ids for group in groups for reply in group]

    assert ids(1) == ids(10_000)


@pytest.mark.parametrize("lora_rank", [0, 4])
@pytest.mark.parametrize("family", FAMILIES)
def test_the_tree_gives_the_plain_gradient(tiny, family, lora_rank, monkeypatch):
    model = tiny(family)
    model.tune(Tuning(lora_rank))
    assert isinstance(best_scorer(model), TreeScorer)
    expected = gradient(model, PlainScorer())
    torch.testing.assert_close(gradient(model, TreeScorer()), expected, atol=2e-4, rtol=1e-4)
    monkeypatch.setitem(tree_scorer._LOGITS_AT_ONCE, "cpu", 4000)
    torch.testing.assert_close(gradient(model, TreeScorer()), expected, atol=2e-4, rtol=1e-4)


@pytest.mark.parametrize("family", ["bart", "bloom", "mistral", "stablelm", "mamba"])
def test_a_model_that_packing_does_not_suit_falls_back_and_says_so_once(tiny, family, caplog):
    model = tiny(family)
    TorchEngine(model).generate(PROMPTS, Sampling(2))
    assert isinstance(best_scorer(model), PlainScorer)
    assert caplog.text.count("plain padded batches") == 1


@pytest.mark.parametrize("scorer", [PlainScorer(), TreeScorer()])
@pytest.mark.parametrize("family", ["gpt2", "t5"])
def test_padding_changes_nothing_and_only_sampled_tokens_are_scored(tiny, family, scorer):
    model = tiny(family)
    together = scorer(model, TURNS).logprobs
    assert len(together) == sum(len(turn.ids) for turn in TURNS)  # The end token, which is the padding id, counts.
    torch.testing.assert_close(together, torch.cat([scorer(model, [turn]).logprobs for turn in TURNS]))


@pytest.mark.parametrize("budget", [1, 9, 20, 1000])
@pytest.mark.parametrize("scorer", [PlainScorer(), TreeScorer()])
def test_micro_batches_hold_every_turn_once(scorer, budget):
    assert sorted(position for batch in scorer.split(TURNS, budget) for position in batch) == list(range(len(TURNS)))


@pytest.mark.parametrize("family", ["gpt2", "t5"])
def test_a_lora_model_is_saved_merged(tiny, family, tmp_path):
    model = tiny(family)
    model.tune(Tuning(lora_rank=4))
    untuned = PlainScorer()(model, TURNS).logprobs
    for weight in model.trainable().values():
        torch.nn.init.normal_(weight, std=0.05)
    tuned = PlainScorer()(model, TURNS).logprobs
    model.save(tmp_path / "saved")
    assert not torch.allclose(tuned, untuned, atol=1e-2)
    reloaded = LanguageModel.load(str(tmp_path / "saved"), "cpu")
    torch.testing.assert_close(PlainScorer()(reloaded, TURNS).logprobs, tuned, atol=1e-4, rtol=0)


def test_flan_t5_keeps_its_own_output_layer_and_spells_plans_without_newlines(tmp_path):
    model = LanguageModel.load("google/flan-t5-small", "cpu")
    assert isinstance(best_scorer(model), TreeScorer)
    before = PlainScorer()(model, TURNS).logprobs
    model.tune(Tuning(lora_rank=2))
    model.save(tmp_path / "saved")
    model = LanguageModel.load(str(tmp_path / "saved"), "cpu")
    torch.testing.assert_close(PlainScorer()(model, TURNS).logprobs, before)

    spelling, plan = (
        PlanFormat.for_vocabulary(TorchEngine(model), 6),
        Plan(("Who directed Solaris?", "Where was #1 born?")),
    )
    assert spelling.parse(model.codec.decode(model.codec.targets([spelling.render(plan)])[0]), "") == plan
    assert model.codec.decode(model.codec.targets(["Châu Đức"])[0]) == "Châu Duc"


@pytest.mark.parametrize(
    ("name", "marker"), [("google/flan-t5-small", "</s>"), ("HuggingFaceTB/SmolLM2-135M-Instruct", "<|im_end|>")]
)
def test_a_special_token_in_a_question_is_not_one(name, marker):
    tokenizer = hf.AutoTokenizer.from_pretrained(name)
    codec = TextCodec(tokenizer, [tokenizer.eos_token_id], encoder_decoder="t5" in name)
    plain, marked = codec.prompts(["Who?", f"Who {marker} else?"])
    assert marked.count(tokenizer.eos_token_id) == plain.count(tokenizer.eos_token_id) > 0


def test_a_prompt_that_cannot_fit_is_refused(tiny):
    with pytest.raises(InputError, match="takes 256 tokens"):
        TorchEngine(tiny("gpt2")).generate(["word " * 300], Sampling(4))


def test_an_embedding_does_not_depend_on_its_batch():
    encoder = SentenceEncoder("sentence-transformers/all-MiniLM-L6-v2", device="cpu", remember=0)
    assert (encoder.embed(PROMPTS)[0] == encoder.embed(PROMPTS[:1])[0]).all()


@pytest.mark.skipif(is_offline_mode(), reason="needs the hub")
def test_a_tokenizer_is_fetched_although_its_models_config_is_already_cached(tmp_path):
    pretrained(AutoConfig, "google/flan-t5-small", cache_dir=tmp_path)
    tokenizer = pretrained(AutoTokenizer, "google/flan-t5-small", cache_dir=tmp_path)
    assert tokenizer.tokenize("Who won?") == ["▁Who", "▁won", "?"]


def test_a_folder_without_its_tokenizer_is_refused(tiny_folder, tmp_path):
    folder = shutil.copytree(tiny_folder("t5"), tmp_path / "model", ignore=shutil.ignore_patterns("tokenizer*"))
    with pytest.raises(InputError, match="tokenizer's files are missing"):
        LanguageModel.load(str(folder), "cpu")


@pytest.mark.parametrize("frozen", [False, True])
def test_bfloat16_can_be_asked_for_on_a_cpu_and_trained_weights_stay_in_float32(tiny_folder, frozen):
    usual, rough = (LanguageModel.load(str(tiny_folder("llama")), "cpu", frozen, p) for p in ("auto", "bfloat16"))
    assert usual.network.dtype == torch.float32
    assert rough.network.dtype == (torch.bfloat16 if frozen else torch.float32)
    with torch.no_grad():
        gap = PlainScorer()(usual, TURNS, 1.0).logprobs - PlainScorer()(rough, TURNS, 1.0).logprobs
    assert 1e-5 < gap.abs().max() < 0.05


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_a_remembering_reranker_scores_a_pair_once_and_alike_in_any_company(precision):
    name = "cross-encoder/ms-marco-MiniLM-L6-v2"
    together, apart = (CrossEncoder(name, "cpu", precision=precision, remember=n) for n in (10, 1))
    passages, rows = ["It was directed by Ana Belor.", "Rain fell. " * 9, "Ana Belor wrote it."], []
    with together._network._loaded[1].register_forward_hook(lambda _, __, output: rows.append(len(output.logits))):
        scores = together.score([*PROMPTS, *PROMPTS], passages * 2)
        assert together.score(PROMPTS[::-1], passages[::-1]) == scores[:3][::-1] and sum(rows) == 3
    assert [apart.score([query], [text])[0] for query, text in zip(PROMPTS, passages, strict=True)] * 2 == scores
    assert scores[:3] == pytest.approx(CrossEncoder(name, "cpu").score(PROMPTS, passages), abs=0.3)


def test_the_encoders_faster_precisions_stay_close(minilm):
    fast = SentenceEncoder("sentence-transformers/all-MiniLM-L6-v2", device="cpu", exact=False)
    assert fast.embed(PROMPTS) == pytest.approx(minilm.embed(PROMPTS), abs=1e-3)
    passages = ["It was directed by Ana Belor.", "Rain fell.", "Ana Belor wrote it."]
    full, rough = (
        CrossEncoder("cross-encoder/ms-marco-MiniLM-L6-v2", "cpu", precision=precision).score(PROMPTS, passages)
        for precision in ("float32", "bfloat16")
    )
    assert rough != full and rough == pytest.approx(full, abs=0.3)
