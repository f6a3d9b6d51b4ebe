"""The interface through which samplers run a model token by token, and its plain implementations."""

from collections.abc import Sequence
from typing import Any, Protocol

import torch
from torch import Tensor

from apex.core import Turn
from apex.models.batching import pad
from apex.models.language_model import LanguageModel
from apex.models.logprobs import padded_logits


class Decoder(Protocol):
    """A model run token by token. It starts with a row per prompt, which is encoded once for all its samples."""

    first_logits: Tensor
    """The logits of each prompt's first new token, as [prompts, vocabulary]."""

    def regroup(self, parents: Sequence[int], final: bool = False) -> None:
        """Make new row i a copy of old row `parents[i]`, in the prompts' order. `final` marks the last such call."""

    def step(self, tokens: Tensor) -> Tensor:
        """Append a token to each row, and return the logits of the next as [rows, vocabulary]."""


class PlainDecoder:
    """A `Decoder` that runs padded rows through the model's own forward pass and cache."""

    def __init__(self, model: LanguageModel, prompts: Sequence[Sequence[int]], samples: int, steps: int) -> None:
        self._model = model
        # transformers is renaming this argument.
        self._cache_key = "cache" if "cache" in model.accepts else "past_key_values"
        self._cache: Any = None
        ids, self._mask = pad(prompts, model.device, left=not model.encoder_decoder)
        if model.encoder_decoder:
            self._encoded = model.network.get_encoder()(input_ids=ids, attention_mask=self._mask).last_hidden_state
            ids = torch.full_like(ids[:, :1], model.decoder_start_id)
        self.first_logits = self._forward(ids)

    def regroup(self, parents: Sequence[int], final: bool = False) -> None:
        if list(parents) != list(range(len(self._mask))):
            rows = torch.tensor(parents, device=self._model.device)
            self._cache.reorder_cache(rows)
            self._mask = self._mask[rows]
            if self._model.encoder_decoder:
                self._encoded = self._encoded[rows]

    def step(self, tokens: Tensor) -> Tensor:
        if not self._model.encoder_decoder:
            self._mask = torch.nn.functional.pad(self._mask, (0, 1), value=1)
        return self._forward(tokens[:, None])

    def _forward(self, ids: Tensor) -> Tensor:
        inputs: dict[str, Any]
        if self._model.encoder_decoder:
            inputs = {"encoder_outputs": (self._encoded,), "decoder_input_ids": ids}
        else:
            positions = (self._mask.cumsum(1) - 1).clamp(min=0)[:, -ids.shape[1] :]
            optional = {"position_ids": positions, "logits_to_keep": 1}
            inputs = {"input_ids": ids} | {key: value for key, value in optional.items() if key in self._model.accepts}
        output = self._model.network(
            attention_mask=self._mask, use_cache=True, **inputs, **{self._cache_key: self._cache}
        )
        self._cache = getattr(output, self._cache_key)
        logits: Tensor = output.logits[:, -1]
        return logits


class UncachedDecoder:
    """A `Decoder` that runs a whole forward pass for every token. It suits every model that can be trained."""

    def __init__(self, model: LanguageModel, prompts: Sequence[Sequence[int]], samples: int, steps: int) -> None:
        self._model = model
        self._rows: list[tuple[tuple[int, ...], tuple[int, ...]]] = [(tuple(prompt), ()) for prompt in prompts]
        self.first_logits = self._forward()

    def regroup(self, parents: Sequence[int], final: bool = False) -> None:
        self._rows = [self._rows[row] for row in parents]

    def step(self, tokens: Tensor) -> Tensor:
        self._rows = [(prompt, (*ids, new)) for (prompt, ids), new in zip(self._rows, tokens.tolist(), strict=True)]
        return self._forward()

    def _forward(self) -> Tensor:
        logits = padded_logits(self._model, [Turn("", prompt, (*ids, 0)) for prompt, ids in self._rows])
        return logits.view(len(self._rows), -1, logits.shape[-1])[:, -1]  # Any next token will do: it is not read.
