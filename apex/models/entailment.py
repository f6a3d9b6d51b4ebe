"""A natural language inference classifier, which says whether a text bears a claim out."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from apex.core.errors import require
from apex.models.batching import length_batches
from apex.models.fast.cpu_kernels import use_fast_kernels
from apex.models.language_model import Precision
from apex.models.loading import load_network, pick_device, pretrained

_MAX_TOKENS = 512


class EntailmentModel:
    """An `Entailment` over a classifier with the label `entailment`. Its files load on first use."""

    def __init__(self, model: str, device: str = "auto", precision: Precision = "auto") -> None:
        self._dtype = torch.bfloat16 if precision == "bfloat16" else torch.float32
        self._name = model
        self._device = pick_device(device)

    def entailments(self, pairs: Sequence[tuple[str, str]]) -> list[float]:
        if not pairs:
            return []
        network, label = self._classifier
        premises, claims = map(list, zip(*pairs, strict=True))
        encoded = self._tokenizer(premises, claims, truncation=True, max_length=_MAX_TOKENS, split_special_tokens=True)
        lengths = [len(ids) for ids in encoded.input_ids]
        found: dict[int, float] = {}
        for batch in length_batches(lengths, 512 if self._device.type == "cpu" else 8192):
            rows = {key: [column[i] for i in batch] for key, column in encoded.items()}
            logits = network(**self._tokenizer.pad(rows, return_tensors="pt").to(self._device)).logits
            found.update(zip(batch, logits.float().softmax(-1)[:, label].tolist(), strict=True))
        return [found[position] for position in range(len(pairs))]

    def clip(self, texts: Sequence[str], tokens: int) -> list[str]:
        if not texts:
            return []
        encoded = self._tokenizer(list(texts), add_special_tokens=False, return_offsets_mapping=True, verbose=False)
        rows = zip(texts, encoded.offset_mapping, strict=True)
        return [text if len(spans) <= tokens else text[: spans[tokens - 1][1]] for text, spans in rows]

    def can_write(self, text: str) -> bool:
        return self._tokenizer.unk_token_id not in self._tokenizer(text).input_ids

    @cached_property
    def _tokenizer(self) -> Any:
        return pretrained(AutoTokenizer, self._name)

    @cached_property
    def _classifier(self) -> tuple[Any, int]:
        network = load_network(AutoModelForSequenceClassification, self._name, dtype=self._dtype)
        use_fast_kernels(network)
        labels = {label.lower(): number for number, label in network.config.id2label.items()}
        require("entailment" in labels, f"{self._name} has no label `entailment`; give a model trained on NLI")
        return network.to(self._device).eval().requires_grad_(False), labels["entailment"]
