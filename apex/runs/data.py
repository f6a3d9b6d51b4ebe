"""A run's data: loaded, split, matched to the corpus, and checked."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from apex.core import Example, Splits
from apex.core.evidence import EvidenceFinder
from apex.core.groups import cut_val, step_keys
from apex.core.hashing import digest


def prepare(splits: Splits, val_share: float, max_val: int, seed: int) -> Splits:
    train, val = splits.train, splits.val
    if not val and (size := min(max_val, int(val_share * len(train)))):
        train, val = cut_val(train, size, seed)
    everything = [*train, *val, *(example for examples in splits.evals.values() for example in examples)]
    finder = EvidenceFinder(splits.corpus, everything, splits.pooled)

    def located(examples: Sequence[Example]) -> tuple[Example, ...]:
        return tuple(map(finder.locate, examples))

    ready = replace(
        splits, train=located(train), val=located(val), evals={n: located(e) for n, e in splits.evals.items()}
    )
    return replace(ready, warnings=(*splits.warnings, *_warnings(ready)))


def counts(splits: Splits) -> dict[str, Any]:
    def of(examples: Sequence[Example]) -> dict[str, Any]:
        return {
            "questions": len(examples),
            "with_plan": sum(example.plan is not None for example in examples),
            "with_evidence": sum(example.has_evidence for example in examples),
            "kinds": dict(Counter(example.kind for example in examples if example.kind)),
        }

    evals = {name: of(examples) for name, examples in splits.evals.items()}
    return {"train": of(splits.train), "val": of(splits.val), "eval": evals, "passages": len(splits.corpus)}


def training_keys(splits: Splits) -> set[str]:
    """Hashes of the questions and steps that training sees."""
    return {digest(key) for example in (*splits.train, *splits.val) for key in step_keys(example)}


def overlap_warnings(splits: Splits, trained: set[str]) -> list[str]:
    return [
        f"{name}: {shared} of {len(examples)} questions overlap the training data, in wording or in a step; "
        "scores will be too high"
        for name, examples in splits.evals.items()
        if (shared := sum(not trained.isdisjoint(map(digest, step_keys(example))) for example in examples))
    ]


def _warnings(splits: Splits) -> Iterator[str]:
    if not splits.corpus:
        yield "the data holds no passages, so only plan scores mean anything; add data.corpus=FILE to get answers"
    if splits.train and not splits.val:
        yield "val is empty, so every stage runs to its end and keeps its last weights; data.val=FILE gives one"
    if lacking := sum(not example.has_evidence for example in splits.train):
        yield (
            f"{lacking} training questions have no evidence in the corpus; "
            "execution rewards and executor training skip them"
        )
    yield from overlap_warnings(splits, training_keys(splits))
    for name, examples in splits.evals.items():
        if lacking := sum(not example.has_evidence for example in examples):
            yield f"{name}: {lacking} of {len(examples)} questions have no evidence in the corpus; they still count"
        if lacking := sum(example.plan is None for example in examples):
            yield f"{name}: {lacking} of {len(examples)} questions have no gold plan; no plan F1 or gold_plan row"
