"""Tiny real models with random weights, and a small world. Nothing here is a mock."""

import gc
import json
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest
import torch
import transformers as hf
import uvicorn
import yaml
from hypothesis import settings
from safetensors.torch import load_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

from apex.agents import ExecutorPrompts, ExecutorSettings
from apex.cli.main import main
from apex.config.compose import CONF, compose
from apex.config.targets import factory
from apex.core.process import collect_garbage_rarely
from apex.io.corpus import StoredCorpus
from apex.io.server import Limits, Server
from apex.models import LanguageModel, SentenceEncoder, TorchEngine
from envs.datasets import World
from envs.retrieval import BM25
from envs.retrieval.route import add_retrieve

collect_garbage_rarely()
pytest.register_assert_rewrite("support")
settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("quick")

TESTS = Path(__file__).parent
ROOT = TESTS.parent
FAMILIES = ("llama", "qwen2", "gpt2", "t5")
APEX = str(Path(sys.executable).with_name("apex"))
LONGEST = (
    "test_runs",
    "test_tutorials",
    "test_compare",
    "test_distributed",
    "test_new_data",
    "test_deployment",
    "test_faults",
)
"""These files come first, so that no worker is still busy with one when the others are done."""


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: LONGEST.index(item.path.stem) if item.path.stem in LONGEST else len(LONGEST))


@pytest.fixture(scope="session", autouse=True)
def _remembering(tmp_path_factory):
    from support.remembering import remember_config_files, remember_public_encoders

    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("APEX_CACHE", str(tmp_path_factory.mktemp("cache")))
        remember_config_files(monkeypatch)
        remember_public_encoders(monkeypatch)
        yield


@pytest.fixture(scope="module", autouse=True)
def _frozen_heap():
    """A run collects garbage after each stage. This spares it the millions of objects that imports have left."""
    gc.collect()
    gc.freeze()


def tiny_network(family, vocabulary):
    ends = {"vocab_size": vocabulary, "eos_token_id": 0, "pad_token_id": 0}
    causal = {"hidden_size": 48, "intermediate_size": 96, "num_hidden_layers": 2, "num_attention_heads": 4}
    t5 = {"d_model": 48, "d_kv": 12, "d_ff": 96, "num_layers": 2, "num_heads": 4, "decoder_start_token_id": 0}
    config = {
        "llama": lambda: hf.LlamaConfig(**causal, num_key_value_heads=2, **ends),
        "qwen2": lambda: hf.Qwen2Config(**causal, num_key_value_heads=2, **ends),
        "mistral": lambda: hf.MistralConfig(**causal, num_key_value_heads=2, sliding_window=8, **ends),
        "mixtral": lambda: hf.MixtralConfig(**causal, num_key_value_heads=2, num_local_experts=4, **ends),
        "stablelm": lambda: hf.StableLmConfig(**causal, num_key_value_heads=2, partial_rotary_factor=0.5, **ends),
        "mamba": lambda: hf.MambaConfig(hidden_size=48, num_hidden_layers=2, **ends),
        "bloom": lambda: hf.BloomConfig(hidden_size=48, n_layer=2, n_head=4, **ends),
        "gpt2": lambda: hf.GPT2Config(n_embd=48, n_layer=2, n_head=4, n_positions=256, bos_token_id=0, **ends),
        "t5": lambda: hf.T5Config(**t5, feed_forward_proj="gated-gelu", **ends),
        "bart": lambda: hf.BartConfig(
            d_model=48, encoder_layers=1, decoder_layers=1, encoder_ffn_dim=96, decoder_ffn_dim=96, **ends
        ),
    }[family]()
    torch.manual_seed(0)
    return (hf.AutoModelForSeq2SeqLM if config.is_encoder_decoder else hf.AutoModelForCausalLM).from_config(config)


@torch.no_grad()
def stopping_anywhere(model):
    """Its samples end at all lengths. Left as it is, a random T5 is all but sure of the token it has just read."""
    model.codec.stop_ids = tuple(range(0, 900, 9))
    if model.encoder_decoder:
        model.network.shared.weight.mul_(0.02)
    return model


@pytest.fixture(scope="session")
def world():
    return World(train_size=60, val_size=8, eval_size=12).load()


@pytest.fixture(scope="session")
def tiny_folder(tmp_path_factory, world):
    """Gives the folder of a tiny model of a family. Its padding token is its end token, as GPT-2's is."""
    bpe = Tokenizer(models.BPE())
    bpe.pre_tokenizer, bpe.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    texts = [p.text for p in world.corpus] + [f"{e.question} {' '.join(e.plan.steps)}" for e in world.train]
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    bpe.train_from_iterator(
        texts, trainers.BpeTrainer(vocab_size=900, special_tokens=["<end>"], initial_alphabet=alphabet)
    )
    tokenizer = hf.PreTrainedTokenizerFast(tokenizer_object=bpe, eos_token="<end>", pad_token="<end>")
    root = tmp_path_factory.mktemp("models")

    def folder(family):
        if not (root / family).exists():
            tiny_network(family, len(tokenizer)).save_pretrained(root / family)
            tokenizer.save_pretrained(root / family)
        return root / family

    return folder


@pytest.fixture
def tiny(tiny_folder):
    return lambda family, device="cpu": LanguageModel.load(str(tiny_folder(family)), device)


@pytest.fixture(scope="session")
def minilm():
    return SentenceEncoder("sentence-transformers/all-MiniLM-L6-v2", device="cpu")


@pytest.fixture(scope="session")
def flan():
    return TorchEngine.load("google/flan-t5-small", "cpu")


@pytest.fixture(scope="session")
def default_reward():
    return factory("reward", compose([])["reward"])()


@pytest.fixture(scope="session")
def executor_settings():
    prompts = yaml.safe_load((CONF / "executor" / "t5.yaml").read_text())["prompts"]
    return ExecutorSettings(ExecutorPrompts(**prompts), passages=1, max_rounds=2, max_new_tokens=12)


def indexed(passages, folder):
    corpus, retriever = StoredCorpus.write(passages, folder / "corpus"), BM25()
    (folder / "index").mkdir()
    retriever.build(corpus, folder / "index")
    retriever.open(corpus, folder / "index")
    return retriever


@contextmanager
def serving(retriever, secret="", max_bytes=100_000, max_queries=64):
    add_retrieve(server := Server(Limits(max_bytes, max_queries, 500), secret), retriever)
    with listening(server.app) as address:
        yield f"{address}/retrieve"


@contextmanager
def listening(app):
    """The real server, on a free port of this machine."""
    config = uvicorn.Config(app, log_level="critical", log_config=None)  # Its own would close pytest's streams.
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


def write_lines(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def read_lines(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def musique_row(example, paragraphs=True):
    """A world question in MuSiQue's layout."""
    passages = list(example.supports) if paragraphs else []
    steps = [
        {
            "id": step.id,
            "question": text,
            "answer": step.answer,
            "paragraph_support_idx": passages.index(step.evidence[0]) if passages and step.evidence else None,
        }
        for text, step in zip(example.plan.steps, example.steps, strict=True)
    ]
    return {
        "id": example.id,
        "question": example.question,
        "answer": example.answers[0],
        "answer_aliases": [],
        "question_decomposition": steps,
        "paragraphs": [
            {"idx": i, "title": p.title, "paragraph_text": p.text, "is_supporting": True}
            for i, p in enumerate(passages)
        ],
    }


def hotpot_row(example):
    return {
        "_id": example.id,
        "question": example.question,
        "answer": example.answers[0],
        "supporting_facts": [[p.title, 0] for p in example.supports],
        "context": [[p.title, [p.text]] for p in example.supports],
    }


def apex_process(*arguments, cwd=None):
    return subprocess.run([APEX, *map(str, arguments)], cwd=cwd, capture_output=True, text=True, timeout=400)


def benchmark(name, *arguments):
    command = [sys.executable, "-m", f"experiments.{name}", *map(str, arguments)]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=400)


def apex(*arguments):
    return main([str(argument) for argument in arguments])


def results(folder):
    return json.loads((folder / "results.json").read_text())


def same_weights(first, second):
    a, b = load_file(first / "model.safetensors"), load_file(second / "model.safetensors")
    return all(torch.equal(a[name], b[name]) for name in a)


def continuing(run):
    """Overrides that start from a run's models, and skip their stages."""
    return [
        "runtime=inline",
        f"planner.model={run}",
        f"executor.model={run}",
        "planner.sft.epochs=0",
        "executor.sft.epochs=0",
    ]


@pytest.fixture(scope="session")
def recipe(tiny_folder):
    return [
        "experiment=smoke",
        f"planner.model={tiny_folder('gpt2')}",
        f"executor.model={tiny_folder('t5')}",
        "planner.max_new_tokens=40",
        "planner.sft.epochs=12",
        "planner.sft.share=1",
        "planner.sft.batch_size=8",
        "planner.sft.tuning.embeddings=true",
        "rl.execute_share=1",
        "planner.sft.optimizer.learning_rate=1e-2",
        "executor.max_new_tokens=6",
        "rl.temperature=0.7",
        "runtime.sft_checkpoint_every=10",
        "environment.batch_size=4",
        "rl.steps=8",
        "runtime.trim_checkpoints=false",
    ]


@pytest.fixture(scope="session")
def run(recipe, tmp_path_factory):
    out = tmp_path_factory.mktemp("runs") / "a run (1)"
    assert apex("train", *recipe, "runtime=inline", f"out={out}") == 0
    return out


@pytest.fixture
def train(tiny_folder, tmp_path_factory):
    """Gives a function that trains a recipe at a small size, and returns the run's folder."""
    from support.recipes import trained

    return lambda *recipe: trained(tmp_path_factory.mktemp("runs") / "run", tiny_folder("llama"), *recipe)
