"""Two loops that draw the same samples from a decoder: one saves arithmetic, the other saves waiting for the host."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

import torch
from torch import Tensor

from apex.models.decoding import Decoder

Sample = tuple[list[int], list[float]]
"""A sample's token ids, up to and including the first stop token, and their log-probs."""
Step = Callable[[], None]
_CHECK_EVERY = 8


@dataclass(frozen=True)
class Draw:
    """The random numbers and settings that determine a batch of samples."""

    noise: Tensor
    """A uniform number for each token that may be sampled, as [prompts, samples, steps]."""
    temperature: float
    stop_ids: Collection[int]
    has_stopped: Callable[[int, list[int]], bool] | None = None
    """Says whether a sample, given by its prompt's position and its ids so far, has reached a stop string."""


def sample_forking(decoder: Decoder, draw: Draw) -> list[Sample]:
    """Sample as suits a CPU: samples that agree so far share one row, and finished rows leave the batch."""
    (_, per_prompt, steps), noise = draw.noise.shape, draw.noise.flatten(0, 1)
    samples: list[Sample] = [([], []) for _ in noise]
    row_of, logits = {sample: sample // per_prompt for sample in range(len(noise))}, decoder.first_logits
    for position in range(steps):
        rows = torch.tensor(list(row_of.values()), device=noise.device)
        tokens, scores = _choose(logits, rows, noise[list(row_of), position], draw.temperature)
        branches: dict[tuple[int, int], int] = {}
        for (sample, row), token, score in zip(list(row_of.items()), tokens.tolist(), scores.tolist(), strict=True):
            samples[sample][0].append(token)
            samples[sample][1].append(score)
            stopped = draw.has_stopped and draw.has_stopped(sample // per_prompt, samples[sample][0])
            if stopped or token in draw.stop_ids:
                del row_of[sample]
            else:
                row_of[sample] = branches.setdefault((row, token), len(branches))
        if not branches or position + 1 == steps:
            break
        decoder.regroup([row for row, _ in branches])
        logits = decoder.step(torch.tensor([token for _, token in branches], device=noise.device))
    return samples


def sample_in_lockstep(decoder: Decoder, draw: Draw, replay: Callable[[Step], Step] | None = None) -> list[Sample]:
    """Sample as suits a GPU: each sample keeps its row, so every step is one program, which `replay` may record.

    The host checks only every few tokens whether all rows have stopped, so a sample may run past its stop string.
    """
    (_, per_prompt, steps), noise = draw.noise.shape, draw.noise.flatten(0, 1)
    ids, logprobs = torch.zeros_like(noise, dtype=torch.long), torch.zeros_like(noise)
    position, rows = ids.new_zeros(1), torch.arange(len(noise), device=noise.device)
    stops = torch.tensor(list(draw.stop_ids), device=noise.device)

    def record(logits: Tensor, rows: Tensor) -> None:
        tokens, scores = _choose(logits, rows, noise.index_select(1, position)[:, 0], draw.temperature)
        ids.index_copy_(1, position, tokens[:, None])
        logprobs.index_copy_(1, position, scores[:, None])

    def step() -> None:
        logits = decoder.step(ids.index_select(1, position)[:, 0])
        position.add_(1)
        record(logits, rows)

    record(decoder.first_logits, rows // per_prompt)
    decoder.regroup([sample // per_prompt for sample in range(len(noise))], final=True)
    advance = replay(step) if replay else step
    going, length = set(range(len(noise))), steps
    for done in range(1, steps):
        if done % _CHECK_EVERY == 0:
            going -= set(torch.isin(ids[:, :done], stops).any(1).nonzero()[:, 0].tolist())
            if has_stopped := draw.has_stopped:
                so_far = ids[:, :done].tolist()
                going = {row for row in going if not has_stopped(row // per_prompt, so_far[row])}
            if not going:
                length = done
                break
        advance()
    samples = []
    for tokens, scores in zip(ids.tolist(), logprobs.tolist(), strict=True):
        end = next((i + 1 for i, token in enumerate(tokens) if token in draw.stop_ids), length)
        samples.append((tokens[:end], scores[:end]))
    return samples


def _choose(logits: Tensor, rows: Tensor, draws: Tensor, temperature: float) -> tuple[Tensor, Tensor]:
    """Return a token and its log-prob for each sample, from its row of `logits` and its uniform draw."""
    logits = logits.float()
    logprobs = (logits / temperature if temperature not in (0, 1) else logits).log_softmax(-1)
    if temperature:
        cumulative = logprobs.exp().cumsum_(-1).index_select(0, rows)
        tokens = torch.searchsorted(cumulative, draws[:, None] * cumulative[:, -1:], right=True)[:, 0]
        tokens = tokens.clamp(max=logits.shape[-1] - 1)
    else:
        tokens = logprobs.max(-1).indices[rows]
    return tokens, logprobs[rows, tokens]
