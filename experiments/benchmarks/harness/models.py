"""Models for the benchmark that are not on the hub: a shape with random weights, and a warm-started planner."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from tokenizers import pre_tokenizers, trainers
from transformers import AutoModelForCausalLM, Qwen2Config, Qwen2Tokenizer

from apex.agents import Planner, PlannerSettings
from apex.core import Example
from apex.models import LanguageModel, TorchEngine
from apex.training import Demonstration, OptimizerSettings, SftSettings, SftTrainer, fit
from experiments.benchmarks.harness.case import PROMPT


@dataclass(frozen=True)
class Shape:
    """The sizes of a Qwen2 model, under the names that its config has for them."""

    vocab_size: int
    hidden_size: int
    intermediate_size: int
    num_hidden_layers: int
    num_attention_heads: int
    num_key_value_heads: int
    tie_word_embeddings: bool = True
    initializer_range: float = 0.02


SHAPES = {
    "tiny": Shape(2048, 32, 64, 2, 4, 2),
    "qwen2.5-0.5b": Shape(151936, 896, 4864, 24, 14, 2),
    "qwen2.5-1.5b": Shape(151936, 1536, 8960, 28, 12, 2),
    "qwen2.5-3b": Shape(151936, 2048, 11008, 36, 16, 2),
    "qwen2.5-7b": Shape(152064, 3584, 18944, 28, 28, 4, tie_word_embeddings=False),
}
_PROMPT_VOCABULARY = 600
_START, _END = "<|im_start|>", "<|im_end|>"
SYSTEM_PROMPT = (
    "<|im_start|>system\nYou are a careful assistant, who plans the search for the answer to a question.<|im_end|>\n"
)
_TEMPLATE = (
    SYSTEM_PROMPT + "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


def train_tokenizer(texts: Iterable[str], size: int) -> Any:
    """Train a tokenizer of at most `size` tokens on the texts, and give it a chat template.

    It splits text as Qwen2's does, since transformers loads any tokenizer beside a Qwen2 config as one of that class.
    """
    bpe = Qwen2Tokenizer().backend_tokenizer
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=size, special_tokens=[_END, _START], initial_alphabet=alphabet, show_progress=False
    )
    bpe.train_from_iterator(texts, trainer)
    trained = json.loads(bpe.to_str())["model"]
    marks = {"eos_token": _END, "pad_token": _END, "unk_token": None, "extra_special_tokens": [_START]}
    return Qwen2Tokenizer(trained["vocab"], list(map(tuple, trained["merges"])), chat_template=_TEMPLATE, **marks)


def random_network(shape: Shape, device: str, dtype: torch.dtype = torch.float32) -> Any:
    """Make a Qwen2 network with random weights on the device. Its end token is that of `train_tokenizer`."""
    torch.manual_seed(0)
    with torch.device(device):
        return AutoModelForCausalLM.from_config(
            Qwen2Config(**asdict(shape), eos_token_id=0, pad_token_id=0), dtype=dtype
        )


def save_random(shape: str, questions: Sequence[str], folder: Path, device: str = "cpu") -> None:
    """It needs no network: the tokenizer is trained here, on the prompts."""
    texts = [f"{SYSTEM_PROMPT}user assistant {PROMPT.format(question=question)}" for question in questions]
    train_tokenizer(texts, _PROMPT_VOCABULARY).save_pretrained(folder)
    random_network(SHAPES[shape], device).save_pretrained(folder)


def save_warm_started(name: str, device: str, examples: Sequence[Example], folder: Path) -> None:
    """One epoch of SFT on the gold plans."""
    model = LanguageModel.load(name, device)
    planner = Planner(TorchEngine(model), PlannerSettings(PROMPT))
    shown = [Demonstration(planner.prompt(e.question), planner.format.render(e.plan)) for e in examples if e.plan]
    trainer = SftTrainer(model, shown, [], SftSettings(OptimizerSettings(2e-4, warmup_steps=2), decay=True))
    fit(trainer, trainer.schedule)
    model.save(folder)
