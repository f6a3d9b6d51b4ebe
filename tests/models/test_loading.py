"""A model loads with all its weights or not at all, and a LoRA adapter loads as its merged model."""

import json
import shutil
from contextlib import ExitStack
from pathlib import Path

import pytest
import torch
import transformers as hf
from conftest import apex
from peft import LoraConfig, get_peft_model
from safetensors.torch import load_file, save_file

from apex.core import InputError
from apex.models import CrossEncoder, DualEncoder, LanguageModel, NliModel, SentenceEncoder, Tuning
from apex.models.loading import pretrained
from apex.models.text import TextCodec
from apex.models.vllm_engine import whole_model

IDS = torch.tensor([[5, 60, 7, 200]])
NLI = {0: "entailment", 1: "neutral", 2: "contradiction"}


def rewritten(source, target, change, file="model.safetensors"):
    shutil.copytree(source, target)
    save_file(change(load_file(source / file)), target / file, {"format": "pt"})
    return str(target)


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@torch.no_grad()
def logprobs(network):
    more = {"decoder_input_ids": IDS} if network.config.is_encoder_decoder else {}
    return network(input_ids=IDS, **more).logits.log_softmax(-1)


@torch.no_grad()
def adapted(network, folder, **settings):
    """Save an adapter with random weights, and return peft's own model with it, unmerged."""
    torch.manual_seed(1)
    model = get_peft_model(network, LoraConfig(**{"r": 4, "target_modules": "all-linear"} | settings)).eval()
    for weight in model.parameters():
        if weight.requires_grad:
            weight.add_(0.05 * torch.randn_like(weight))
    model.save_pretrained(folder)
    return model


@pytest.fixture
def bert(tiny_folder, tmp_path):
    def folder(kind, name="bert", **options):
        sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
        kind(hf.BertConfig(vocab_size=900, id2label=NLI, **sizes), **options).save_pretrained(tmp_path / name)
        hf.AutoTokenizer.from_pretrained(tiny_folder("llama")).save_pretrained(tmp_path / name)
        return tmp_path / name

    return folder


@pytest.fixture
def adapter(tiny, tmp_path):
    adapted(tiny("llama").network, tmp_path / "adapter")
    return tmp_path / "adapter"


@pytest.mark.parametrize(
    ("family", "prefix"), [("llama", "_orig_mod."), ("gpt2", "module."), ("t5", "base_model.model.")]
)
def test_weights_under_a_prefix_are_refused_by_every_way_in(tiny_folder, tmp_path, family, prefix):
    name = rewritten(tiny_folder(family), tmp_path / "m", lambda stored: {prefix + k: w for k, w in stored.items()})
    ways = [lambda: LanguageModel.load(name, "cpu"), lambda: pretrained(hf.AutoConfig, name)]
    for way in ways if family == "t5" else [*ways, lambda: whole_model(name, ExitStack())]:
        with pytest.raises(InputError, match=rf"lacks weights .*weight.* more\); .* the prefix '{prefix}'") as caught:
            way()
        assert len(str(caught.value)) < 400 + len(name)


def test_one_missing_weight_another_shape_and_a_cut_file_are_named(tiny_folder, tmp_path):
    source, key = tiny_folder("llama"), "model.layers.1.mlp.up_proj.weight"
    with pytest.raises(InputError, match=rf"LlamaForCausalLM needs \({key}\)"):
        LanguageModel.load(rewritten(source, tmp_path / "a", lambda s: {k: s[k] for k in s if k != key}), "cpu")
    with pytest.raises(InputError, match=rf"{key} \(the first is \[9, 48\], not \[96, 48\]\)"):
        LanguageModel.load(rewritten(source, tmp_path / "b", lambda s: s | {key: s[key][:9]}), "cpu")
    (tmp_path / "b/model.safetensors").write_bytes((source / "model.safetensors").read_bytes()[:9000])
    with pytest.raises(InputError, match="cannot load the model"):
        LanguageModel.load(str(tmp_path / "b"), "cpu")


def test_encoders_need_their_head_and_no_pooler(bert, tmp_path):
    bare = bert(hf.BertModel, add_pooling_layer=False)
    prefixed = rewritten(bare, tmp_path / "m", lambda stored: {f"module.{k}": w for k, w in stored.items()})
    assert SentenceEncoder(str(bare), device="cpu").embed(["Who?"]).shape == (1, 16)
    for kind in (SentenceEncoder, DualEncoder):
        with pytest.raises(InputError, match="the prefix 'module.'"):
            kind(prefixed, device="cpu")
    for kind in (CrossEncoder, NliModel):
        with pytest.raises(InputError, match=r"needs \(bert.pooler.dense.bias, .*classifier.bias and 1 more"):
            kind(str(bare), "cpu")
    with pytest.raises(InputError, match=r"needs \(cls.predictions"):
        LanguageModel.load(str(bare), "cpu")
    with pytest.raises(InputError, match="classifier.weight"):
        CrossEncoder("sentence-transformers/all-MiniLM-L6-v2", "cpu").score(["Who?"], ["Ana."])


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("llama", {"task_type": "CAUSAL_LM", "use_rslora": True, "rank_pattern": {"q_proj": 2}}),
        ("llama", {"use_dora": True, "modules_to_save": ["lm_head"]}),
        ("llama", {"init_lora_weights": "pissa"}),
        ("gpt2", {"target_modules": ["c_attn", "lm_head"]}),  # Its output layer is tied to its embeddings.
        ("gpt2", {"target_modules": ["c_attn", "wte"]}),
        ("t5", {"task_type": "SEQ_2_SEQ_LM"}),
    ],
)
def test_an_adapter_gives_its_own_log_probs_and_is_saved_and_tuned_as_a_whole_model(tiny, tmp_path, family, settings):
    base, name = tiny(family), str(tmp_path / "adapter")
    before = logprobs(base.network)
    expected = logprobs(adapted(base.network, name, **settings))
    assert (expected - before).abs().max() > 0.01
    assert pretrained(hf.AutoConfig, name).model_type == family
    assert TextCodec.load(name).prompts(["Who?"]) == base.codec.prompts(["Who?"])
    model = LanguageModel.load(name, "cpu")
    torch.testing.assert_close(logprobs(model.network), expected, atol=1e-4, rtol=0)
    assert len(model.trainable()) == len(list(model.network.parameters()))
    model.tune(Tuning(2))
    model.save(tmp_path / "saved")
    saved = LanguageModel.load(str(tmp_path / "saved"), "cpu")
    torch.testing.assert_close(logprobs(saved.network), expected, atol=1e-4, rtol=0)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_an_adapter_may_bring_new_tokens_and_stand_on_another_adapter(adapter, tmp_path):
    first, name = LanguageModel.load(str(adapter), "cpu"), str(tmp_path / "second")
    first.codec.tokenizer.add_special_tokens({"eos_token": "<stop>"})
    first.network.resize_token_embeddings(901, mean_resizing=False)
    expected = logprobs(adapted(first.network, name, modules_to_save=["embed_tokens", "lm_head"]))
    first.codec.tokenizer.save_pretrained(name)
    edit(Path(name, "adapter_config.json"), base_model_name_or_path=str(adapter))
    assert pretrained(hf.AutoConfig, name).model_type == "llama"
    model = LanguageModel.load(name, "cpu")
    torch.testing.assert_close(logprobs(model.network), expected, atol=1e-4, rtol=0)
    assert model.codec.stop_ids == TextCodec.load(name).stop_ids == (900, 0)


def test_an_adapter_loads_by_its_hub_name(adapter, tmp_path, monkeypatch):
    """It stands in the hub's cache as a download leaves it."""
    repository, commit = tmp_path / "hub/models--someone--lora", "0" * 40
    shutil.copytree(adapter, repository / "snapshots" / commit)
    absent = ("config.json", "generation_config.json", "tokenizer.json", "tokenizer_config.json")
    for file in ("refs/main", *(f".no_exist/{commit}/{name}" for name in absent)):
        (repository / file).parent.mkdir(parents=True, exist_ok=True)
        (repository / file).write_text(commit)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    by_name, by_folder = (LanguageModel.load(name, "cpu").network for name in ("someone/lora", str(adapter)))
    assert torch.equal(logprobs(by_name), logprobs(by_folder))


def test_vllm_is_handed_the_merged_model(adapter, tiny_folder):
    with ExitStack() as closing:
        assert whole_model(str(tiny_folder("llama")), closing) == str(tiny_folder("llama"))
        merged = whole_model(str(adapter), closing)
        found = logprobs(hf.AutoModelForCausalLM.from_pretrained(merged))
    torch.testing.assert_close(found, logprobs(LanguageModel.load(str(adapter), "cpu").network))
    assert not Path(merged).exists()


def test_encoders_take_adapters_and_an_adapter_may_bring_the_head(bert, tmp_path):
    base = bert(hf.BertModel)
    for name, loader, settings in (
        ("plain", hf.AutoModel, {}),
        ("head", hf.AutoModelForSequenceClassification, {"task_type": "SEQ_CLS"}),
    ):
        model = adapted(loader.from_pretrained(base), tmp_path / name, **settings).merge_and_unload()
        model.save_pretrained(shutil.copytree(base, tmp_path / f"{name}-merged"))
    edit(base / "config.json", id2label={0: "A", 1: "B"}, label2id={"A": 0, "B": 1})

    def agree(name, result):
        return result(str(tmp_path / name)) == pytest.approx(result(str(tmp_path / f"{name}-merged")), abs=1e-3)

    assert agree("plain", lambda name: SentenceEncoder(name, device="cpu").embed(["Who?"]))
    assert agree("head", lambda name: CrossEncoder(name, "cpu").score(["Who?"], ["Ana."]))
    shutil.copy(tmp_path / "head-merged/config.json", tmp_path / "head")
    assert agree("head", lambda name: NliModel(name, "cpu").contradictions([("Who?", "Ana.")]))


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda s: {f"module.{k}": w for k, w in s.items()}, "has no place for module."),
        (lambda s: s | {"base_model.model.v_head.weight": torch.ones(2)}, "has no place for v_head.weight;"),
        (lambda s: {k: s[k] for k in s if "0.mlp.up_proj.lora_B" not in k}, "lacks model.layers.0.mlp.up_proj.lora_B"),
        (lambda s: {k: w[:2].clone() for k, w in s.items()}, "other shapes in model.layers.0"),
    ],
)
def test_an_adapters_weights_must_all_be_there_and_all_be_used(adapter, tmp_path, change, said):
    name = rewritten(adapter, tmp_path / "changed", change, "adapter_model.safetensors")
    for way in (lambda: LanguageModel.load(name, "cpu"), lambda: pretrained(hf.AutoConfig, name)):
        with pytest.raises(InputError, match=said):
            way()


def test_an_adapter_that_cannot_be_merged_as_it_is_says_why(adapter, tiny_folder):
    path = adapter / "adapter_config.json"
    original = path.read_text()
    for changes, said in (
        ({"base_model_name_or_path": None}, "names no base model"),
        ({"base_model_name_or_path": str(adapter / "gone")}, "gone.*it is base_model_name_or_path in"),
        ({"base_model_name_or_path": str(adapter)}, "is its own base"),
        ({"base_model_name_or_path": str(tiny_folder("gpt2"))}, "does not fit its base"),
        ({"peft_type": "PREFIX_TUNING"}, "only LoRA's load"),
        ({"init_lora_weights": "loftq"}, "init_lora_weights=loftq"),
        ({"megatron_config": {"a": 1}, "megatron_core": "this"}, "sets megatron_config"),
    ):
        path.write_text(json.dumps(json.loads(original) | changes))
        with pytest.raises(InputError, match=said):
            LanguageModel.load(str(adapter), "cpu")
    path.write_text(original)
    shutil.copy(tiny_folder("llama") / "model.safetensors", adapter)
    with pytest.raises(InputError, match="both a whole model and an adapter"):
        LanguageModel.load(str(adapter), "cpu")


def test_no_pickle_is_read_and_no_code_is_run_or_offered(adapter, tiny_folder, tmp_path, monkeypatch):
    base = shutil.copytree(tiny_folder("llama"), tmp_path / "base")
    edit(adapter / "adapter_config.json", base_model_name_or_path=str(base))
    for folder, stored, pickled in ((base, "model", "pytorch_model"), (adapter, "adapter_model", "adapter_model")):
        torch.save(load_file(folder / f"{stored}.safetensors"), folder / f"{pickled}.bin")
        (folder / f"{stored}.safetensors").unlink()
        with pytest.raises(InputError, match="safetensors"):
            LanguageModel.load(str(adapter), "cpu")
    (base / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    edit(base / "config.json", model_type="own", auto_map={"AutoConfig": "own.Config"})
    monkeypatch.setattr("builtins.input", lambda *_: "y")
    with pytest.raises(InputError, match="custom code"):
        LanguageModel.load(str(base), "cpu")
    assert not (tmp_path / "ran").exists()


def test_a_run_starts_from_an_adapter_and_refuses_a_broken_model_at_once(adapter, recipe, tmp_path, capsys):
    stages = "stages=[{_target_:apex.runs.stages.WarmStart}]"
    quick = [*recipe, "runtime=inline", stages, "planner.sft.epochs=0"]
    assert apex("train", *quick, f"planner.model={adapter}", f"out={tmp_path / 'out'}") == 0
    start = tmp_path / "out/models/warm_start"
    assert torch.equal(*(logprobs(LanguageModel.load(str(name), "cpu").network) for name in (start, adapter)))
    broken = rewritten(start, tmp_path / "m", lambda stored: {f"module.{k}": w for k, w in stored.items()})
    assert apex("train", *quick, f"planner.model={broken}", f"out={tmp_path / 'refused'}") == 2
    assert "the prefix 'module.'" in capsys.readouterr().err and not (tmp_path / "refused").exists()


@pytest.mark.parametrize("family", ["llama", "gpt2"])
def test_a_small_change_by_lora_survives_saving_in_bfloat16(tiny_folder, tmp_path, family):
    model = LanguageModel.load(str(tiny_folder(family)), "cpu", precision="bfloat16")
    model.tune(Tuning(4))
    layers = [module for module in model.network.modules() if hasattr(module, "get_delta_weight")]
    with torch.no_grad():
        for layer in layers:
            layer.lora_B["default"].weight.normal_(std=1e-5)
        wanted = torch.cat([layer.get_delta_weight("default").flatten() for layer in layers])
        before = torch.cat([layer.weight.float().flatten() for layer in layers])
        model.save(tmp_path / "saved", model.dtype)
        change = torch.cat([layer.weight.float().flatten() for layer in layers]) - before
    assert float(change @ wanted / (wanted @ wanted)) == pytest.approx(1, abs=0.05)
    assert {w.dtype for w in load_file(tmp_path / "saved/model.safetensors").values()} == {torch.bfloat16}
