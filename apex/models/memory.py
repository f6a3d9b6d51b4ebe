"""Estimates the memory that a model takes, and the budgets that suit a GPU."""

from dataclasses import dataclass
from typing import Any

import torch

from apex.models.fast.probe import unsuited_config
from apex.models.loading import language_model_class, read_config

_UPDATE_SHARE, _SAMPLING_SHARE = 0.2, 0.15
"""The shares of a GPU that an update's activations, and one engine's batch, get by default."""
_LOGIT_BYTES = 12
"""What one logit takes on the plain paths, with its copies in the softmax and in the backward pass."""


def device_memory(device: torch.device) -> int:
    """Return all of a GPU's memory, in bytes. What is free keeps changing, and the batches should not."""
    return int(torch.cuda.get_device_properties(device).total_memory)


@dataclass(frozen=True)
class ModelSize:
    """The sizes from which a model's memory is estimated. Bytes are those of computing in bfloat16."""

    weights: int
    embeddings: int
    """How many of the weights are in the token embeddings and the output layer."""
    linear_widths: int
    """The inputs and outputs of the other linear layers, summed. LoRA adds this many weights for each unit of rank."""
    layers: int
    width: int
    cache_width: int
    """The numbers that one token keeps in one layer's attention cache."""
    logits: int
    """The logits that the plain scorer holds for each token. The fast one holds a chunk of fixed size, and has 0."""

    @classmethod
    def of(cls, network: Any, packs: bool = True) -> "ModelSize":
        """Measure a network, which may be on the meta device. `packs` is false if it has failed the probe."""
        config, head = network.config.get_text_config(), network.get_output_embeddings()
        ends = {id(layer.weight): layer.weight.numel() for layer in (network.get_input_embeddings(), head)}
        own = (weight for name, weight in network.named_parameters() if "lora_" not in name)
        matrices = [weight for weight in own if weight.ndim == 2 and id(weight) not in ends]
        heads = getattr(config, "num_attention_heads", 1)
        head_width = getattr(config, "head_dim", None) or getattr(config, "d_kv", None) or config.hidden_size // heads
        cached = 2 * head_width * (getattr(config, "num_key_value_heads", None) or heads)
        logits = 0 if packs and not unsuited_config(config) else head.weight.shape[0]
        layers = config.num_hidden_layers * (1 + bool(config.is_encoder_decoder))
        widths = sum(sum(matrix.shape) for matrix in matrices)
        return cls(network.num_parameters(), sum(ends.values()), widths, layers, config.hidden_size, cached, logits)

    @classmethod
    def named(cls, name: str) -> "ModelSize":
        """Measure a model from its config alone."""
        config = read_config(name)
        with torch.device("meta"):
            return cls.of(language_model_class(config).from_config(config))

    def trained(self, lora_rank: int, embeddings: bool) -> int:
        """Return how many weights a stage trains."""
        return lora_rank * self.linear_widths or self.weights - self.embeddings * (not embeddings)

    def activation_bytes(self, checkpointing: bool) -> int:
        """Return what one token keeps for the backward pass: its logits, and 4 bytes at each linear layer's ends."""
        whole = 4 * self.linear_widths
        layers = whole // self.layers + 4 * self.layers * self.width if checkpointing else whole
        return layers + _LOGIT_BYTES * self.logits

    @property
    def cache_bytes(self) -> int:
        """What one token keeps in the attention cache."""
        return 2 * self.layers * self.cache_width

    @property
    def sampling_bytes(self) -> int:
        """What one token of a batch takes in sampling: its attention cache, and one layer's work on the prompts."""
        return self.cache_bytes + 2 * self.linear_widths // self.layers

    def scoring_tokens(self, batch_tokens: int) -> int:
        """Return the tokens that can be scored at once, with their logits, in the memory of a batch in sampling."""
        return max(1, batch_tokens * self.sampling_bytes // (self.sampling_bytes + _LOGIT_BYTES * self.logits))

    def micro_batch_tokens(self, memory: int, checkpointing: bool) -> int:
        """Return the tokens of a micro-batch that suit a GPU with this many bytes."""
        return min(max(int(_UPDATE_SHARE * memory / self.activation_bytes(checkpointing)), 512), 16384)

    def batch_tokens(self, memory: int) -> int:
        """Return the tokens of a batch in sampling that suit a GPU with this many bytes."""
        return min(max(int(_SAMPLING_SHARE * memory / self.sampling_bytes), 4096), 131072)
