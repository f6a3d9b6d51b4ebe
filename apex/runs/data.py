"""A run's data: loaded, split, matched to the corpus, and checked."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from apex.analysis.groups import cut_val, step_keys
from apex.core import Example, Splits
from apex.core.evidence import EvidenceFinder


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
    def of(examples: Sequence[Example]) -> dict[str, int]:
        return {
            "questions": len(examples),
            "with_plan": sum(example.plan is not None for example in examples),
            "with_evidence": sum(example.has_evidence for example in examples),
        }

    evals = {name: of(examples) for name, examples in splits.evals.items()}
    return {"train": of(splits.train), "val": of(splits.val), "eval": evals, "passages": len(splits.corpus)}


def _warnings(splits: Splits) -> list[str]:
    found = []
    if lacking := sum(not example.has_evidence for example in splits.train):
        found.append(
            f"{lacking} training questions have no evidence in the corpus; "
            "execution rewards and executor training skip them"
        )
    trained = {key for example in (*splits.train, *splits.val) for key in step_keys(example)}
    for name, examples in splits.evals.items():
        if shared := sum(not trained.isdisjoint(step_keys(example)) for example in examples):
            found.append(
                f"{name}: {shared} of {len(examples)} questions overlap the training data, in wording or in a step; "
                "scores will be too high"
            )
        if lacking := sum(not example.has_evidence for example in examples):
            found.append(
                f"{name}: {lacking} of {len(examples)} questions have no evidence in the corpus; they still count"
            )
    return found
