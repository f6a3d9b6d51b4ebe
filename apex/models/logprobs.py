"""The interface through which trainers get log-probs, and its plain implementation."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import torch
from torch import Tensor

from apex.core import Turn
from apex.models.batching import length_batches, pad
from apex.models.language_model import LanguageModel

_SLICE_LOGITS = {"cpu": 2**19, "gpu": 2**26}


@dataclass(frozen=True)
class TokenScores:
    """The scores of some turns' sampled tokens, end to end, each as [tokens]. Prompts and padding have no entry."""

    logprobs: Tensor
    is_top: Tensor
    """Whether greedy decoding would have chosen the token."""


class Scorer(Protocol):
    """A way to compute the log-probs of turns, with their gradient."""

    def split(self, turns: Sequence[Turn], budget: int) -> list[list[int]]:
        """Return the positions of the turns, in micro-batches of about `budget` computed tokens."""

    def __call__(self, model: LanguageModel, turns: Sequence[Turn], temperature: float = 1.0) -> TokenScores:
        """Score the sampled tokens of one micro-batch."""


def score_tokens(logits: Tensor, rows: Tensor, tokens: Tensor, temperature: float) -> tuple[Tensor, Tensor]:
    """Return the fields of `TokenScores` for `tokens[i]` under `logits[rows[i]]`. The logits are overwritten."""
    scores: tuple[Tensor, Tensor] = _TokenScores.apply(logits, rows, tokens, temperature)
    return scores


class _TokenScores(torch.autograd.Function):
    """A log-softmax in float32 whose gradient takes the logits' place. Autograd would make three more such arrays."""

    @staticmethod
    def forward(context: Any, logits: Tensor, rows: Tensor, tokens: Tensor, temperature: float) -> Any:
        tops = logits.amax(-1).float()
        totals = torch.cat([weights.sum(-1) for _, weights in _softmax_weights(logits, tops, temperature)])
        chosen = (logits[rows, tokens] - tops[rows]) / temperature
        context.save_for_backward(logits, tops, totals, rows, tokens)
        context.mark_non_differentiable(is_top := chosen >= 0)
        context.temperature = temperature
        return chosen - totals.log()[rows], is_top

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None, None, None]:
        (logits, tops, totals, rows, tokens), gradient = context.saved_tensors, gradients[0] / context.temperature
        scales = -torch.zeros_like(totals).index_add_(0, rows, gradient) / totals
        for part, weights in _softmax_weights(logits, tops, context.temperature):
            own_rows = (rows - part.start).clamp(0, len(weights) - 1)
            own = gradient * (own_rows == rows - part.start)
            weights.mul_(scales[part, None]).view(-1).index_add_(0, own_rows * weights.shape[1] + tokens, own)
            logits[part] = weights
        return logits, None, None, None


def _softmax_weights(logits: Tensor, tops: Tensor, temperature: float) -> Iterator[tuple[slice, Tensor]]:
    """Yield slices of the rows, each with its softmax before normalising. A slice fits in a CPU's cache."""
    size = max(1, _SLICE_LOGITS["cpu" if logits.is_cpu else "gpu"] // logits.shape[1])
    for part in (slice(start, start + size) for start in range(0, max(1, len(logits)), size)):
        shifted = logits[part].to(torch.float32, copy=True).sub_(tops[part, None])
        yield part, shifted.mul_(math.log2(math.e) / temperature).exp2_()  # It is four times as quick as exp.


class PlainScorer:
    """A `Scorer` that runs one padded row per turn through the model's own forward pass. It suits every model."""

    def split(self, turns: Sequence[Turn], budget: int) -> list[list[int]]:
        return length_batches([len(turn.prompt_ids) + len(turn.ids) for turn in turns], budget)

    def __call__(self, model: LanguageModel, turns: Sequence[Turn], temperature: float = 1.0) -> TokenScores:
        tokens = torch.tensor([token for turn in turns for token in turn.ids], device=model.device)
        rows = torch.arange(len(tokens), device=model.device)
        return TokenScores(*score_tokens(padded_logits(model, turns), rows, tokens, temperature))


def padded_logits(model: LanguageModel, turns: Sequence[Turn]) -> Tensor:
    """Return the logits from which each of the turns' tokens was drawn, as [tokens, vocabulary]."""
    if model.encoder_decoder:
        ids, mask = pad([turn.prompt_ids for turn in turns], model.device)
        shifted, _ = pad([(model.decoder_start_id, *turn.ids[:-1]) for turn in turns], model.device)
        inputs, starts = {"decoder_input_ids": shifted}, [0] * len(turns)
    else:
        ids, mask = pad([turn.prompt_ids + turn.ids[:-1] for turn in turns], model.device)
        inputs, starts = {}, [len(turn.prompt_ids) - 1 for turn in turns]
    with model.autocast():
        logits: Tensor = model.network(input_ids=ids, attention_mask=mask, use_cache=False, **inputs).logits
    width = logits.shape[1]
    kept = [row * width + starts[row] + i for row, turn in enumerate(turns) for i in range(len(turn.ids))]
    return logits.flatten(0, 1)[kept]
