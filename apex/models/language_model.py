"""One wrapper over Hugging Face causal and encoder-decoder models."""

import copy
import inspect
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import torch
from transformers import AutoTokenizer

from apex.core.errors import TooLongError, require
from apex.io.storage import replacing
from apex.models.fast.attention import accept_layouts
from apex.models.fast.cpu_kernels import forget_blocked_weights, keep_freed_memory, use_fast_kernels
from apex.models.loading import has_bfloat16, language_model_class, load_network, pick_device, pretrained, read_config
from apex.models.merging import merge_in_bfloat16
from apex.models.text import TextCodec

Precision = Literal["auto", "float32", "bfloat16"]
_MOST_ENCODED_TOKENS = 4096
"""The limit for T5, which states none. Its position bias for twice as many tokens takes gigabytes."""


@dataclass(frozen=True)
class Tuning:
    """The choice of which weights a stage trains."""

    lora_rank: int = 0
    """The rank of the LoRA adapters on every linear layer. 0 tunes the weights themselves."""
    lora_alpha: float = 32.0
    embeddings: bool = True
    """Whether full tuning includes the token embeddings and the output layer."""

    def __post_init__(self) -> None:
        require(self.lora_rank >= 0, "lora_rank must be 0 or more")


class LanguageModel:
    """A model with its tokenizer. Dropout is always off, so sampler and trainer see the same network."""

    def __init__(self, network: Any, tokenizer: Any, bfloat16: bool = False) -> None:
        self.network = network.eval()
        self.encoder_decoder = bool(network.config.is_encoder_decoder)
        self.codec = TextCodec.for_tokenizer(tokenizer, network.generation_config, self.encoder_decoder)
        self.accepts = frozenset(inspect.signature(network.forward).parameters)
        self._bfloat16 = bfloat16
        self._adapters: Any = None
        self.takes_layouts = accept_layouts(network)
        use_fast_kernels(network)

    @classmethod
    def load(
        cls, name: str, device: str = "auto", frozen: bool = False, precision: Precision = "auto"
    ) -> "LanguageModel":
        """Load a model by its hub name or folder.

        bfloat16, which `auto` takes on a GPU, is computed over float32 weights unless the model is `frozen`.
        """
        target = pick_device(device)
        if target.type == "cpu":
            keep_freed_memory()
        bfloat16 = has_bfloat16(target) if precision == "auto" else precision == "bfloat16"
        loader = language_model_class(read_config(name))
        dtype = torch.bfloat16 if bfloat16 and frozen else torch.float32
        network = load_network(loader, name, dtype=dtype).to(target).requires_grad_(not frozen)
        return cls(network, pretrained(AutoTokenizer, name), bfloat16)

    @property
    def device(self) -> torch.device:
        """The device that holds the weights."""
        return torch.device(self.network.device)

    @property
    def dtype(self) -> torch.dtype:
        """The dtype in which the model computes, which may be coarser than that of its weights."""
        dtype: torch.dtype = torch.bfloat16 if self._bfloat16 else self.network.dtype
        return dtype

    @property
    def decoder_start_id(self) -> int:
        """The token with which an encoder-decoder's decoder begins."""
        return int(self.network.config.decoder_start_token_id)

    @property
    def has_adapters(self) -> bool:
        """Whether the model has LoRA adapters that are not yet merged."""
        return self._adapters is not None

    def autocast(self) -> AbstractContextManager[Any]:
        """Return a context in which the network computes in the model's `dtype`."""
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self._bfloat16)

    @contextmanager
    def decoding(self) -> Iterator[None]:
        """Set up for many passes over the same weights with no gradient, so that autocast converts each weight once.

        Autocast keeps a conversion only for a weight that requires a gradient, and only outside inference mode.
        """
        frozen = [w for w in self.network.parameters() if not w.requires_grad and w.dtype != self.dtype]
        try:
            for weight in frozen:
                weight.requires_grad_(True)
            with torch.no_grad(), self.autocast():
                yield
        finally:
            for weight in frozen:
                weight.requires_grad_(False)

    def without_autocast(self) -> "LanguageModel":
        """Return a model that shares this network, and computes in the precision of its weights."""
        twin = copy.copy(self)
        twin._bfloat16 = False
        return twin

    def check_length(self, prompt_tokens: int, new_tokens: int) -> None:
        """Refuse a prompt and reply that are too long for the model."""
        unstated = _MOST_ENCODED_TOKENS if self.encoder_decoder else None
        limit = getattr(self.network.config, "max_position_embeddings", unstated)
        needed = max(prompt_tokens, new_tokens) if self.encoder_decoder else prompt_tokens + new_tokens
        if limit is not None and needed > limit:
            raise TooLongError(
                f"{self.network.name_or_path} takes {limit} tokens, and a prompt with its reply needs {needed}; "
                "lower max_new_tokens, passages or max_passage_tokens, or shorten the question"
            )

    def tune(self, tuning: Tuning, seed: int = 0) -> None:
        """Choose the trainable weights. `seed` initialises the adapters."""
        forget_blocked_weights(self.network)
        self.network.requires_grad_(True)
        if tuning.lora_rank:
            from peft import LoraConfig, get_peft_model

            torch.manual_seed(seed)
            config = LoraConfig(r=tuning.lora_rank, lora_alpha=tuning.lora_alpha, target_modules="all-linear")
            with warnings.catch_warnings(action="ignore", category=UserWarning):  # peft reports its own defaults.
                self._adapters = get_peft_model(self.network, config).eval()
            for weight in self.network.parameters():  # Frozen weights need be no finer than they are computed with.
                weight.data = weight.data if weight.requires_grad or not self._bfloat16 else weight.data.bfloat16()
        elif not tuning.embeddings:
            ends = (self.network.get_input_embeddings().weight, self.network.get_output_embeddings().weight)
            for weight in self.network.parameters():
                weight.requires_grad_(all(weight.shape != end.shape for end in ends))

    def trainable(self) -> dict[str, torch.nn.Parameter]:
        """Return the weights that require a gradient, by name."""
        return {name: weight for name, weight in self.network.named_parameters() if weight.requires_grad}

    @contextmanager
    def without_adapters(self) -> Iterator[None]:
        """Scale the adapters to 0 in the block. peft's own switch also freezes them, which FSDP would not undo."""
        layers: list[Any] = [module for module in self.network.modules() if hasattr(module, "set_scale")]
        try:
            for layer in layers:
                layer.set_scale("default", 0)
            yield
        finally:
            for layer in layers:
                layer.set_scale("default", 1)

    def save(self, folder: Path, dtype: torch.dtype | None = None) -> None:
        """Write a model for `from_pretrained`. Adapters are merged into the weights, here and in memory."""
        if self.has_adapters:
            halved = (dtype or self.network.dtype) == torch.bfloat16
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                self.network = merge_in_bfloat16(self._adapters) if halved else self._adapters.merge_and_unload()
            self._adapters = None
        self.network.generation_config.eos_token_id = list(self.codec.stop_ids)  # So that `generate` stops as we do.
        with replacing(folder) as temporary:
            (self.network.to(dtype) if dtype else self.network).save_pretrained(temporary)
            self.codec.tokenizer.save_pretrained(temporary)
