"""`engine=torch`: generation in this process."""

from collections.abc import Sequence

import torch
from torch import Tensor

from apex.core import Completion, Sampling, Turn
from apex.models.batching import length_batches
from apex.models.decoding import Decoder
from apex.models.language_model import LanguageModel


class TorchEngine:
    """Samples that agree so far share one row, and finished rows leave the batch."""

    def __init__(self, model: LanguageModel, batch_tokens: int = 16384) -> None:
        self.model = model
        self._batch_tokens = batch_tokens

    def generate(self, prompts: Sequence[str], sampling: Sampling, role: str = "") -> list[list[Completion]]:
        encoded = self.model.codec.prompts(prompts)
        self.model.check_length(max(map(len, encoded), default=0), sampling.max_new_tokens)
        # Drawn up front, so that a sample does not depend on the batch it lands in.
        generator = torch.Generator().manual_seed(sampling.seed)
        noise = torch.rand(len(prompts), sampling.samples, sampling.max_new_tokens, generator=generator)
        sizes = [(len(ids) + sampling.max_new_tokens) * sampling.samples for ids in encoded]
        groups: dict[int, list[Completion]] = {}
        for batch in length_batches(sizes, self._batch_tokens):
            turns = self._sample([encoded[i] for i in batch], noise[batch].flatten(0, 1), sampling, role)
            for row, position in enumerate(batch):
                groups[position] = [self._complete(t) for t in turns[row * sampling.samples :][: sampling.samples]]
        return [groups[position] for position in range(len(prompts))]

    def clip(self, texts: Sequence[str], tokens: int) -> list[str]:
        return self.model.codec.clip(texts, tokens)

    def can_write(self, text: str) -> bool:
        return self.model.codec.can_write(text)

    def _complete(self, turn: Turn) -> Completion:
        finished = turn.ids[-1] in self.model.codec.stop_ids
        return Completion(self.model.codec.decode(turn.ids[:-1] if finished else turn.ids), turn, finished)

    @torch.inference_mode()
    def _sample(self, prompts: list[tuple[int, ...]], noise: Tensor, sampling: Sampling, role: str) -> list[Turn]:
        ids: list[list[int]] = [[] for _ in noise]
        logprobs: list[list[float]] = [[] for _ in noise]
        row_of = {sample: sample // sampling.samples for sample in range(len(noise))}
        with self.model.autocast():
            decoder = Decoder(self.model, prompts)
            for position in range(sampling.max_new_tokens):
                draws = noise[list(row_of), position].to(self.model.device)
                tokens, scores = _choose(decoder.logits, list(row_of.values()), draws, sampling.temperature)
                branches: dict[tuple[int, int], int] = {}
                for (sample, row), token, score in zip(list(row_of.items()), tokens, scores, strict=True):
                    ids[sample].append(token)
                    logprobs[sample].append(score)
                    if token in self.model.codec.stop_ids:
                        del row_of[sample]
                    else:
                        row_of[sample] = branches.setdefault((row, token), len(branches))
                if not branches or position + 1 == sampling.max_new_tokens:
                    break
                decoder.advance([row for row, _ in branches], [token for _, token in branches])
        return [Turn(role, prompts[i // sampling.samples], tuple(ids[i]), tuple(logprobs[i])) for i in range(len(ids))]


def _choose(logits: Tensor, rows: list[int], draws: Tensor, temperature: float) -> tuple[list[int], list[float]]:
    """A token and its log-prob for each sample, from its row of `logits` and its uniform draw."""
    logprobs = (logits / (temperature or 1.0)).log_softmax(-1)
    if temperature:
        cumulative = logprobs.exp().cumsum(-1)[rows]
        tokens = torch.searchsorted(cumulative, draws[:, None] * cumulative[:, -1:], right=True)[:, 0]
        tokens = tokens.clamp(max=logits.shape[-1] - 1)
    else:
        tokens = logprobs.max(-1).indices[rows]
    return tokens.tolist(), logprobs[rows, tokens].tolist()
