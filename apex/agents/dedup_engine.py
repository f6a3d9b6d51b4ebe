"""Samples efficiently for a batch in which many prompts are the same."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from apex.core import Completion, Sampling, ScoringEngine
from apex.core.hashing import derive_seed


class DedupEngine:
    """An engine that reads a repeated prompt once. Each repeat still gets samples of its own."""

    def __init__(self, engine: ScoringEngine) -> None:
        self._engine = engine

    def generate(self, prompts: Sequence[str], sampling: Sampling, role: str) -> list[list[Completion]]:
        if not sampling.temperature:
            distinct = list(dict.fromkeys(prompts))
            found = dict(zip(distinct, self._engine.generate(distinct, sampling, role), strict=True))
            return [found[prompt] for prompt in prompts]
        counts, drawn = Counter(prompts), dict[str, Iterator[Completion]]()
        for size in sorted({count.bit_length() for count in counts.values()}):  # So under half the samples go unused.
            own = [prompt for prompt, count in counts.items() if count.bit_length() == size]
            samples = sampling.samples * max(counts[prompt] for prompt in own)
            request = replace(sampling, samples=samples, seed=derive_seed(sampling.seed, size))
            drawn.update(zip(own, map(iter, self._engine.generate(own, request, role)), strict=True))
        return [[next(drawn[prompt]) for _ in range(sampling.samples)] for prompt in prompts]

    def score(self, prompts: Sequence[str], replies: Sequence[str], tokens: int | None = None) -> list[Completion]:
        return self._engine.score(prompts, replies, tokens)

    def clip(self, texts: Sequence[str], tokens: int) -> list[str]:
        return self._engine.clip(texts, tokens)

    def can_write(self, text: str) -> bool:
        return self._engine.can_write(text)
