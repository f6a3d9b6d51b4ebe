"""Small text encoders: sentence embeddings, cross-encoder relevance, and natural language inference."""

import copy
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import AutoModel, AutoModelForSequenceClassification, AutoTokenizer

from apex.core.batch_cache import BatchCache
from apex.core.errors import require
from apex.models.batching import length_batches
from apex.models.fast.cpu_kernels import use_fast_kernels
from apex.models.language_model import Precision
from apex.models.loading import check_weights, load_network, pick_device, pretrained, read_config
from apex.models.pooling import Pooling

_GRID = 2.0**14
_WIDTH = 8
_HALVED_ROWS = 8
"""The rows of an even batch in bfloat16, whose products need more of them to reach their rate."""


class _Network:
    """An encoder's network. Its name and a folder's files are checked at once, and its weights load on first use."""

    def __init__(self, loader: Any, name: str, device: str, max_tokens: int, dtype: torch.dtype) -> None:
        self.config = read_config(name)
        check_weights(loader, name)
        self._loader, self._name, self._max_tokens = loader, name, max_tokens
        self.device = pick_device(device)
        self._dtype = torch.float32 if dtype == torch.float64 and self.device.type != "cpu" else dtype

    @cached_property
    def _loaded(self) -> tuple[Any, Any]:
        network = load_network(self._loader, self._name, dtype=self._dtype)
        use_fast_kernels(network)
        return pretrained(AutoTokenizer, self._name), network.to(self.device).eval().requires_grad_(False)

    def on(self, device: torch.device, dtype: torch.dtype) -> "_Network":
        """Return the same network on another device and in another precision, with a tokenizer of its own."""
        other = copy.copy(self)
        vars(other).pop("_loaded", None)
        other.device, other._dtype = device, dtype
        _ = other._loaded  # Here, since transformers cannot load in several threads at once.
        return other

    def embed(
        self, texts: Sequence[str], prefix: str, pooling: Pooling, even_rows: int = 0
    ) -> Iterator[tuple[list[int], torch.Tensor]]:
        """Yield the positions and unit vectors of each batch of texts, which are read after `prefix`."""
        tokenizer = self._loaded[0]
        ids = tokenizer(prefix).input_ids if prefix else []
        prefix_tokens = len(ids) - (bool(ids) and ids[-1] in tokenizer.all_special_ids)
        for batch, output, mask in self.run([prefix + text for text in texts], even_rows=even_rows):
            states = output.last_hidden_state.to(torch.promote_types(self._dtype, torch.float32))
            yield batch, pooling(states, mask, prefix_tokens)[: len(batch)]

    def run(self, *texts: Sequence[str], even_rows: int = 0) -> Iterator[tuple[list[int], Any, torch.Tensor]]:
        """Yield the positions, model output and attention mask of each length-sorted batch of texts or text pairs.

        With `even_rows`, every batch on a CPU has that many rows, and a text is padded to the same width whatever else
        is in its batch. Filler rows come last.
        """
        tokenizer, network = self._loaded
        encoded = tokenizer(*map(list, texts), truncation=True, max_length=self._max_tokens, split_special_tokens=True)
        lengths, cpu = [len(ids) for ids in encoded.input_ids], self.device.type == "cpu"
        even = even_rows if cpu else 0
        for batch in _even_batches(lengths, even) if even else length_batches(lengths, 1024 if cpu else 32768):
            filled = (batch * even)[:even] if even else batch
            rows = {key: [column[i] for i in filled] for key, column in encoded.items()}
            padded = tokenizer.pad(rows, pad_to_multiple_of=_WIDTH if even else None)
            inputs = {key: torch.tensor(value, device=self.device) for key, value in padded.items()}
            yield batch, network(**inputs), inputs["attention_mask"]


def _even_batches(lengths: Sequence[int], rows: int) -> Iterator[list[int]]:
    widths = defaultdict(list)
    for position, length in enumerate(lengths):
        widths[-(-length // _WIDTH)].append(position)
    return (same[start : start + rows] for same in widths.values() for start in range(0, len(same), rows))


class SentenceEncoder:
    """An `Encoder` that gives embeddings, pooled as the model's own files say. Recent ones are cached.

    On CPU they are computed in float64 and rounded, so that a text's vector does not depend on its batch. Rewards are
    then the same whatever is cached, which exact resume relies on. `exact=False` gives that up for float32's speed.
    With `precision="bfloat16"`, every batch of a text has the same shape instead.
    """

    def __init__(
        self,
        model: str,
        prefix: str = "",
        device: str = "auto",
        remember: int = 50_000,
        exact: bool = True,
        precision: Precision = "auto",
    ) -> None:
        dtype = torch.bfloat16 if precision == "bfloat16" else torch.float64 if exact else torch.float32
        self._network = _Network(AutoModel, model, device, 128, dtype)
        self._even_rows = _HALVED_ROWS if precision == "bfloat16" else 0
        self._prefix = prefix
        self._pooling = Pooling.of(model)
        self._memo: BatchCache[str, NDArray[np.float32]] = BatchCache(remember)

    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        return np.array(self._memo.fetch(texts, self._compute), dtype=np.float32)

    def _compute(self, texts: list[str]) -> list[NDArray[np.float32]]:
        vectors: dict[int, NDArray[np.float32]] = {}
        for batch, pooled in self._network.embed(texts, self._prefix, self._pooling, self._even_rows):
            rounded = torch.nn.functional.normalize((pooled * _GRID).round())
            vectors.update(zip(batch, rounded.float().cpu().numpy(), strict=True))
        return [vectors[position] for position in range(len(texts))]


class DualEncoder:
    """An encoder of queries and passages as unit vectors, for dense retrieval. Its default prefixes are E5's."""

    def __init__(
        self,
        model: str,
        query_prefix: str = "query: ",
        passage_prefix: str = "passage: ",
        max_tokens: int = 256,
        device: str = "auto",
    ) -> None:
        self._network = _Network(AutoModel, model, device, max_tokens, torch.float32)
        longest = getattr(self._network.config, "max_position_embeddings", max_tokens)
        require(8 <= max_tokens <= longest, f"max_tokens must be from 8 to {longest}")
        self.name = model
        self._pooling = Pooling.of(model)
        self.settings = {"query_prefix": query_prefix, "passage_prefix": passage_prefix, "max_tokens": max_tokens}

    @cached_property
    def width(self) -> int:
        """The width of its vectors."""
        return self._pooling.width(self._network.config.hidden_size)

    def mean_pooled(self) -> "DualEncoder":
        """Return the same encoder with mean pooling, whatever its files say."""
        other = copy.copy(self)
        other._pooling = Pooling()
        other.width = self._network.config.hidden_size
        return other

    def queries(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """Return a unit vector for each query."""
        return self._embed(texts, str(self.settings["query_prefix"]))

    def passages(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """Return a unit vector for each passage."""
        return self._embed(texts, str(self.settings["passage_prefix"]))

    def for_indexing(self) -> list["DualEncoder"]:
        """Return a copy for each GPU, which computes in float16 as the vectors are stored, or itself on a CPU."""
        copies = [copy.copy(self) for _ in range(torch.cuda.device_count() * (self._network.device.type == "cuda"))]
        for number, each in enumerate(copies):
            each._network = self._network.on(torch.device("cuda", number), torch.float16)
        return copies or [self]

    def _embed(self, texts: Sequence[str], prefix: str) -> NDArray[np.float32]:
        vectors = np.zeros((len(texts), self.width), np.float32)
        for batch, pooled in self._network.embed(texts, prefix, self._pooling) if texts else ():
            vectors[batch] = pooled.cpu().numpy()
        return vectors


class CrossEncoder:
    """A model that scores how well a passage answers a query. The scores of the latest `remember` pairs are cached.

    With a cache, a CPU scores each pair alone, so that a score is the same whatever was asked before or with it.
    """

    def __init__(
        self,
        model: str,
        device: str = "auto",
        max_tokens: int = 256,
        precision: Precision = "float32",
        remember: int = 0,
    ) -> None:
        require(remember >= 0, "remember must be 0 or more")
        dtype = torch.bfloat16 if precision == "bfloat16" else torch.float32
        self._network = _Network(AutoModelForSequenceClassification, model, device, max_tokens, dtype)
        self._memo: BatchCache[tuple[str, str], float] = BatchCache(remember)
        self._rows = 1 if remember else 0

    def score(self, queries: Sequence[str], passages: Sequence[str]) -> list[float]:
        """Return the relevance logit of each passage for the query at the same position."""
        return self._memo.fetch(list(zip(queries, passages, strict=True)), self._compute)

    def _compute(self, pairs: list[tuple[str, str]]) -> list[float]:
        scores: dict[int, float] = {}
        for batch, output, _ in self._network.run(*zip(*pairs, strict=True), even_rows=self._rows):
            scores.update(zip(batch, output.logits[:, -1].tolist(), strict=True))
        return [scores[position] for position in range(len(pairs))]


class NliModel:
    """A natural language inference classifier that implements `Contradictions`. Recent results are cached.

    On CPU a pair's batch always has the same shape and the result is rounded, so it does not depend on the other pairs.
    """

    def __init__(
        self, model: str, device: str = "auto", remember: int = 100_000, precision: Precision = "auto"
    ) -> None:
        dtype = torch.bfloat16 if precision == "bfloat16" else torch.float32
        self._network = _Network(AutoModelForSequenceClassification, model, device, 128, dtype)
        self._even_rows = _HALVED_ROWS if precision == "bfloat16" else 4
        labels = {label.lower(): number for number, label in self._network.config.id2label.items()}
        require("contradiction" in labels, f"{model} has no label `contradiction`; give a model trained on NLI")
        self._label = labels["contradiction"]
        self._memo: BatchCache[tuple[str, str], float] = BatchCache(remember)

    def contradictions(self, pairs: Sequence[tuple[str, str]]) -> list[float]:
        return self._memo.fetch(pairs, self._compute)

    def _compute(self, pairs: list[tuple[str, str]]) -> list[float]:
        found: dict[int, float] = {}
        for batch, output, _ in self._network.run(*zip(*pairs, strict=True), even_rows=self._even_rows):
            found.update(zip(batch, output.logits.float().softmax(-1)[:, self._label].tolist(), strict=False))
        return [round(found[position], 3) for position in range(len(pairs))]
