"""Models for the benchmark that are not on the hub: a shape with random weights, and a warm-started planner."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import AutoModelForCausalLM, PreTrainedTokenizerFast, Qwen2Config

from apex.agents import Planner, PlannerSettings
from apex.core import Example
from apex.models import LanguageModel, TorchEngine
from apex.training import Demonstration, OptimizerSettings, SftSettings, SftTrainer, fit
from benchmarks.case import PROMPT

_FIELDS = (
    "vocab_size", "hidden_size", "intermediate_size", "num_hidden_layers", "num_attention_heads", "num_key_value_heads"
)  # fmt: skip
SHAPES = {
    "tiny": (2048, 32, 64, 2, 4, 2),
    "qwen2.5-0.5b": (151936, 896, 4864, 24, 14, 2),
    "qwen2.5-1.5b": (151936, 1536, 8960, 28, 12, 2),
    "qwen2.5-3b": (151936, 2048, 11008, 36, 16, 2),
}
_SYSTEM = (
    "<|im_start|>system\nYou are a careful assistant, who plans the search for the answer to a question.<|im_end|>\n"
)
_TEMPLATE = (
    _SYSTEM + "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


def save_random(shape: str, questions: Sequence[str], folder: Path, device: str = "cpu") -> None:
    """It needs no network: the tokenizer is trained here, on the prompts."""
    bpe: Any = Tokenizer(models.BPE())
    bpe.pre_tokenizer, bpe.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    marks, alphabet = ["<|im_end|>", "<|im_start|>"], pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=600, special_tokens=marks, initial_alphabet=alphabet, show_progress=False)
    bpe.train_from_iterator([f"{_SYSTEM}user assistant {PROMPT.format(question=q)}" for q in questions], trainer)
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=bpe, eos_token=marks[0], pad_token=marks[0], chat_template=_TEMPLATE
    )
    tokenizer.save_pretrained(folder)
    sizes = dict(zip(_FIELDS, SHAPES[shape], strict=True))
    torch.manual_seed(0)
    config = Qwen2Config(**sizes, tie_word_embeddings=True, eos_token_id=0, pad_token_id=0)
    with torch.device(device):
        network = AutoModelForCausalLM.from_config(config)
    network.save_pretrained(folder)


def save_warm_started(name: str, device: str, examples: Sequence[Example], folder: Path) -> None:
    """One epoch of SFT on the gold plans."""
    model = LanguageModel.load(name, device)
    planner = Planner(TorchEngine(model), PlannerSettings(PROMPT))
    shown = [Demonstration(planner.prompt(e.question), planner.format.spell(e.plan)) for e in examples if e.plan]
    trainer = SftTrainer(model, shown, [], SftSettings(OptimizerSettings(2e-4, warmup_steps=2), decay=True))
    fit(trainer, trainer.schedule)
    model.save(folder)
