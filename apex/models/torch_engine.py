"""`engine=torch`: generation in this process."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

import torch
from pydantic import PositiveInt
from torch import Tensor

from apex.core import Completion, Sampling, Turn
from apex.models.batching import length_batches
from apex.models.fast.cpu_kernels import blocked_weights
from apex.models.fast.cuda_graph import GraphedStep
from apex.models.fast.paged_decoder import prefix_kept_once
from apex.models.fast.probe import best_decoder, best_scorer, packs
from apex.models.language_model import LanguageModel
from apex.models.memory import ModelSize, device_memory
from apex.models.sampling import Draw, Sample, sample_forking, sample_in_lockstep
from apex.models.updates import read_update

_ROW_TOKENS = 16
"""The least that a row counts against the budget: its logits take memory, however short its reply."""
_CPU_TOKENS = 2048
"""A CPU scores no faster in larger batches."""


class TorchEngine:
    """A `ScoringEngine` and `UpdatableEngine` that runs a `LanguageModel` in this process."""

    def __init__(self, model: LanguageModel, batch_tokens: PositiveInt | None = None) -> None:
        """`batch_tokens` bounds the attention cache: a batch's prompts, and the room for their replies.

        None takes what suits the device.
        """
        self.model = model
        if batch_tokens is None and model.device.type != "cpu":
            batch_tokens = ModelSize.of(model.network).batch_tokens(device_memory(model.device))
        self._batch_tokens = batch_tokens or 16384

    @classmethod
    def load(cls, model: str, device: str = "auto", batch_tokens: PositiveInt | None = None) -> "TorchEngine":
        """Load an engine over a frozen model, such as a teacher or a judge, by its hub name or folder."""
        return cls(LanguageModel.load(model, device, frozen=True), batch_tokens)

    def generate(self, prompts: Sequence[str], sampling: Sampling, role: str = "") -> list[list[Completion]]:
        encoded = self.model.codec.prompts(prompts)
        self.model.check_length(max(map(len, encoded), default=0), sampling.max_new_tokens)
        # Drawn up front, so that a sample does not depend on the batch it lands in.
        generator = torch.Generator().manual_seed(sampling.seed)
        shape = (sampling.first + len(prompts), sampling.samples, sampling.max_new_tokens)
        noise = torch.rand(shape, generator=generator)[sampling.first :]
        copies = 1 if packs(self.model) else sampling.samples
        room = max(sampling.max_new_tokens, _ROW_TOKENS) * sampling.samples
        shared = prefix_kept_once(self.model, encoded) if packs(self.model) else 0
        sizes = [(len(ids) - shared) * copies + room for ids in encoded]
        groups: list[list[Completion]] = [[] for _ in prompts]
        for batch in length_batches(sizes, self._batch_tokens):
            samples = self._sample([encoded[i] for i in batch], noise[batch], sampling)
            for row, (ids, logprobs) in enumerate(samples):
                position = batch[row // sampling.samples]
                turn = Turn(role, encoded[position], tuple(ids), tuple(logprobs))
                groups[position].append(self.model.codec.completion(turn, sampling.stop, prompts[position]))
        return groups

    def score(self, prompts: Sequence[str], replies: Sequence[str], tokens: int | None = None) -> list[Completion]:
        model, scorer = self.model, best_scorer(self.model)
        turns = model.codec.turns(prompts, replies, tokens)
        distinct, scored = list(dict.fromkeys(turns)), dict[Turn, Turn]()
        for turn in distinct:
            model.check_length(len(turn.prompt_ids), len(turn.ids))
        budget = min(self._batch_tokens, _CPU_TOKENS) if model.device.type == "cpu" else self._batch_tokens
        with model.decoding():
            for batch in ([distinct[i] for i in positions] for positions in scorer.split(distinct, budget)):
                logprobs = iter(scorer(model, batch).logprobs.tolist())
                scored |= {turn: replace(turn, logprobs=tuple(islice(logprobs, len(turn.ids)))) for turn in batch}
        return [Completion(reply, scored[turn], True) for reply, turn in zip(replies, turns, strict=True)]

    def clip(self, texts: Sequence[str], tokens: int) -> list[str]:
        return self.model.codec.clip(texts, tokens)

    def can_write(self, text: str) -> bool:
        return self.model.codec.can_write(text)

    def update(self, folder: Path) -> None:
        read_update(self.model, folder)

    @torch.no_grad()
    def load_weights(self, weights: Mapping[str, Tensor]) -> None:
        """From now on, sample with these weights of the whole model."""
        for name, weight in self.model.network.named_parameters():
            weight.copy_(weights[name])

    def sleep(self) -> None:
        """Give back the GPU memory of its last batches. The weights stay."""
        torch.cuda.empty_cache()

    def _sample(self, prompts: list[tuple[int, ...]], noise: Tensor, sampling: Sampling) -> list[Sample]:
        model, new_decoder = self.model, best_decoder(self.model)

        def has_stopped(position: int, ids: list[int]) -> bool:
            return model.codec.has_stopped(prompts[position], ids, sampling.stop)

        stops = model.codec.stop_ids, has_stopped if sampling.stop else None
        draw = Draw(noise.to(model.device), sampling.temperature, *stops)
        with model.decoding(), blocked_weights(model.network):
            decoder = new_decoder(model, prompts, noise.shape[1], noise.shape[2])
            if model.device.type == "cpu":
                return sample_forking(decoder, draw)
            return sample_in_lockstep(decoder, draw, GraphedStep if packs(model) else None)
