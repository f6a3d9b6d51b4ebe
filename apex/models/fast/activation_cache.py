"""Keeps the activations that sampling has computed, so that the update that follows need not compute them again."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any

import torch
from torch import Tensor
from transformers.pytorch_utils import Conv1D

from apex.core import Turn
from apex.models.blocks import blocks_of
from apex.models.decoding import Decoder
from apex.models.fast.paged_decoder import PagedDecoder
from apex.models.fast.prefix_tree import PrefixTree
from apex.models.language_model import LanguageModel

_recording: ContextVar["ActivationCache | None"] = ContextVar("recording", default=None)


class ActivationCache:
    """A cache of the outputs of a decoder-only model's blocks and their linear layers, for up to `tokens` tokens.

    It holds the first prompts of the first batch that is sampled, and is invalid once the weights change.
    """

    def __init__(self, model: LanguageModel, tokens: int) -> None:
        self.model, self._budget = model, tokens
        blocks = blocks_of(model.network.base_model)
        self.blocks = {block: _linear_layers(block) for block in blocks}
        self.rows: dict[tuple[int, ...], int] = {}
        """For each cached sequence, the row that holds its last token."""
        self._outputs: dict[Any, Tensor] = {}
        self._size, self._used, self._kept, self._computed = 0, 0, 0, 0
        self._written: dict[Any, int] = {}

    @contextmanager
    def recording(self) -> Iterator[None]:
        """Record what a `TorchEngine` samples from this model in the block. Other engines leave the cache empty."""
        with ExitStack() as undo:
            undo.callback(_recording.reset, _recording.set(self))
            for block, layers in self.blocks.items():
                for module in (block, *layers):
                    undo.callback(module.register_forward_hook(self._write).remove)
            yield

    def holds(self, turn: Turn) -> bool:
        """Whether the cache has every block's output for all of the turn's tokens."""
        whole = bool(self.blocks) and all(map(self.has, self.blocks))
        return whole and turn.prompt_ids + turn.ids[:-1] in self.rows

    def has(self, module: Any) -> bool:
        """Whether the module's outputs are cached. It must have seen each token once, in order; an expert does not."""
        return module in self._outputs and self._written[module] == self._used

    def take(self, module: Any, rows: Tensor) -> Tensor:
        """Return the module's outputs as [1, rows, width] and free them, so each module can be read only once."""
        return self._outputs.pop(module).index_select(0, rows)[None]

    def clear(self) -> None:
        """Free all cached outputs."""
        self._outputs.clear()

    def _start(self, prompts: Sequence[tuple[int, ...]], samples: int, steps: int) -> Decoder:
        tree, kept, nodes = PrefixTree(), 0, 0
        for count, prompt in enumerate(prompts, 1):
            path = tree.add(prompt)
            if (size := len(tree.tokens) + count * samples * (steps - 1)) <= self._budget:
                kept, nodes, self._size = count, len(tree.tokens), size
                self.rows.update((prompt[:end], node) for end, node in enumerate(path, 1))
        with self._forward(nodes, len(tree.tokens)):
            return _ActivationCachedDecoder(
                PagedDecoder(self.model, prompts, samples, steps), self, list(prompts[:kept])
            )

    @contextmanager
    def _forward(self, kept: int, computed: int) -> Iterator[int]:
        """Wrap a forward pass over `computed` tokens, cache the first `kept`, and yield the first one's row."""
        self._kept, self._computed = kept, computed
        yield self._used
        self._used, self._kept = self._used + kept, 0

    def _write(self, module: Any, inputs: Any, output: Any) -> None:
        if not self._kept:
            return
        in_order = isinstance(output, Tensor) and output.shape[:-1] == (1, self._computed)
        if not in_order or self._written.get(module, 0) != self._used:
            self._written[module] = -1
            return
        if module not in self._outputs:
            self._outputs[module] = output.new_empty(self._size, output.shape[-1])
        end = self._written[module] = self._used + self._kept
        self._outputs[module][self._used : end] = output[0, : self._kept]


class _ActivationCachedDecoder:
    """A `Decoder` that fills the cache. Rows are in the prompts' order, so the cached ones always come first."""

    def __init__(self, decoder: Decoder, activations: ActivationCache, sequences: list[tuple[int, ...]]) -> None:
        self._decoder, self._activations, self._sequences = decoder, activations, sequences
        self.first_logits = decoder.first_logits

    def regroup(self, parents: Sequence[int], final: bool = False) -> None:
        self._sequences = [self._sequences[row] for row in parents if row < len(self._sequences)]
        self._decoder.regroup(parents, final)

    def step(self, tokens: Tensor) -> Tensor:
        self._sequences = [(*ids, token) for ids, token in zip(self._sequences, tokens.tolist(), strict=False)]
        with self._activations._forward(len(self._sequences), len(tokens)) as start:
            self._activations.rows.update((ids, row) for row, ids in enumerate(self._sequences, start))
            return self._decoder.step(tokens)


def _linear_layers(block: Any) -> list[Any]:
    """Return a block's linear layers, except LoRA's, which are too small to be worth caching."""
    return [m for name, m in block.named_modules() if isinstance(m, torch.nn.Linear | Conv1D) and "lora_" not in name]


def paged_decoder(model: LanguageModel, prompts: Sequence[tuple[int, ...]], samples: int, steps: int) -> Decoder:
    """Return a paged decoder, which fills the activation cache if an empty one is recording this model."""
    activations = _recording.get()
    if activations and activations.model is model and not activations.rows:
        return activations._start(prompts, samples, steps)
    return PagedDecoder(model, prompts, samples, steps)
