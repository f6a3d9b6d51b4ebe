"""A model's forward pass, one token at a time, over rows that fork and end."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from apex.models.batching import pad
from apex.models.language_model import LanguageModel


class Decoder:
    """Holds the attention cache of a batch. Each prompt is encoded once, however many samples follow it."""

    def __init__(self, model: LanguageModel, prompts: Sequence[Sequence[int]]) -> None:
        self._model = model
        # transformers is renaming this argument.
        self._cache_key = "cache" if "cache" in model.accepts else "past_key_values"
        self._cache: Any = None
        ids, self._mask = pad(prompts, model.device, left=not model.encoder_decoder)
        if model.encoder_decoder:
            self._encoded = model.network.get_encoder()(input_ids=ids, attention_mask=self._mask).last_hidden_state
            ids = torch.full_like(ids[:, :1], model.decoder_start_id)
        self.logits = self._forward(ids)
        """[rows, vocabulary], for each row's next token."""

    def advance(self, parents: list[int], tokens: list[int]) -> None:
        """Make new row i from old row `parents[i]` followed by `tokens[i]`."""
        device = self._model.device
        if parents != list(range(len(self._mask))):
            rows = torch.tensor(parents, device=device)
            self._cache.reorder_cache(rows)
            self._mask = self._mask[rows]
            if self._model.encoder_decoder:
                self._encoded = self._encoded[rows]
        if not self._model.encoder_decoder:
            self._mask = torch.nn.functional.pad(self._mask, (0, 1), value=1)
        self.logits = self._forward(torch.tensor(tokens, device=device)[:, None])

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
        logits: Tensor = output.logits[:, -1].float()
        return logits
