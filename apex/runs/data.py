"""Preparing a run's data: splitting it, matching it to the corpus, counting it and checking it."""

from collections import Counter
from collections.abc import Iterator, Sequence, Set
from dataclasses import replace
from itertools import chain
from typing import Any

from apex.config.compose import Values
from apex.config.targets import factory
from apex.core import Example, Passage, Splits
from apex.core.data import MAX_QUESTION
from apex.core.errors import require
from apex.core.evidence import EvidenceFinder
from apex.core.groups import split_val, split_val_by_file, step_keys
from apex.core.hashing import digest

_LARGE_CORPUS = 1_000_000


def file_reader(values: Values) -> Any:
    """Build the config's data set, which must be one that reads files, as `envs.datasets.Files` does."""
    reader = factory("data", values["data"])()
    require(hasattr(reader, "read"), "this command reads files, and that data set has none; leave data= out")
    return reader


def prepare(
    splits: Splits, val_share: float, max_val: int, seed: int, own_passages: bool = False, val_per_file: int = 0
) -> Splits:
    """Cut val from train, and match the gold passages to the corpus.

    `own_passages` is for a retriever that does not search this corpus. Unless its passages were given as the corpus,
    there is nothing to match to, and they count as evidence by what they say.
    """
    for example in chain(splits.train, splits.val, *splits.evals.values()):
        check_length(example.question, f"data: the question {example.id[:60]!r}")
    train, val = splits.train, splits.val
    if not val and val_per_file:
        files = [n for n, source in enumerate(splits.sources) if source.role == "train" for _ in range(source.rows)]
        require(len(files) == len(train), "val.per_file needs a data set that lists its training files; set it to 0")
        train, val = split_val_by_file(train, files, val_per_file, seed)
    elif not val and (size := min(max_val, int(val_share * len(train)))):
        train, val = split_val(train, size, seed)
    everything = [*train, *val, *(example for examples in splits.evals.values() for example in examples)]
    unseen = own_passages and splits.pooled
    finder = None if unseen else EvidenceFinder(splits.corpus, everything, splits.pooled)

    def located(examples: Sequence[Example]) -> tuple[Example, ...]:
        return tuple(map(finder.locate, examples) if finder else examples)

    ready = replace(
        splits, train=located(train), val=located(val), evals={n: located(e) for n, e in splits.evals.items()}
    )
    return replace(
        ready,
        warnings=(*splits.warnings, *_corpus_warnings(ready, own_passages), *_val_warnings(splits), *_warnings(ready)),
    )


def check_length(question: str, name: str) -> None:
    """Refuse a question that is too long. The message calls it `name`."""
    fits = len(question) <= MAX_QUESTION
    require(fits, f"{name} has {len(question):,} characters, and the limit is {MAX_QUESTION:,}; shorten it")


def counts(splits: Splits) -> dict[str, Any]:
    """Return the size and make-up of each split, for the manifest."""

    def of(examples: Sequence[Example]) -> dict[str, Any]:
        return {
            "questions": len(examples),
            "with_plan": sum(example.plan is not None for example in examples),
            "model_labelled": sum(example.model_labelled for example in examples),
            "with_evidence": sum(example.has_evidence for example in examples),
            "kinds": dict(Counter(example.kind for example in examples if example.kind)),
        }

    evals = {name: of(examples) for name, examples in splits.evals.items()}
    return {"train": of(splits.train), "val": of(splits.val), "eval": evals, "passages": len(splits.corpus)}


def training_keys(splits: Splits) -> set[str]:
    """Return hashes of the questions and steps that training sees."""
    return {digest(key) for example in (*splits.train, *splits.val) for key in step_keys(example)}


def overlap(examples: Sequence[Example], trained: Set[str]) -> int:
    """Count the questions that share their wording or a step with those behind the `trained` hashes."""
    return sum(not trained.isdisjoint(map(digest, step_keys(example))) for example in examples)


def overlap_warnings(splits: Splits, trained: Set[str]) -> list[str]:
    """Return a warning for each eval set that overlaps the training data."""
    return [
        f"{name}: {shared} of {len(examples)} questions overlap the training data, in wording or in a step; "
        "scores will be too high"
        for name, examples in splits.evals.items()
        if (shared := overlap(examples, trained))
    ]


def _corpus_warnings(splits: Splits, own_passages: bool) -> Iterator[str]:
    examples = [*splits.train, *splits.val, *(example for examples in splits.evals.values() for example in examples)]
    if not own_passages and not splits.corpus:
        yield "the data holds no passages, so only plan scores mean anything; add data.corpus=FILE to get answers"
    if own_passages and not splits.index and len(splits.corpus) > _LARGE_CORPUS:
        yield "data.corpus is read anew at every start; store it once with `apex index FILE retriever=http out=DIR`"
    if missing := [gold for e in examples for gold, ids in zip(e.supports, e.support_ids, strict=False) if not ids]:
        yield missing_passages(missing)


def missing_passages(missing: Sequence[Passage]) -> str:
    """Return the warning for gold passages that the corpus lacks."""
    fix = "data.pool=true adds those that the questions bring" if any(p.text for p in missing) else "give one with them"
    return f"{len(set(missing))} gold passages are missing from the corpus, such as {missing[0].title!r}; {fix}"


def _val_warnings(splits: Splits) -> Iterator[str]:
    """Check a `val` that came with the data. One that is cut from train shares nothing with it."""
    trained = {key for example in splits.train for key in step_keys(example)} if splits.val else set()
    if shared := sum(not trained.isdisjoint(step_keys(example)) for example in splits.val):
        yield f"val: {shared} of {len(splits.val)} questions overlap the training data, in wording or in a step"


def _warnings(splits: Splits) -> Iterator[str]:
    if splits.train and not splits.val:
        yield "val is empty, so every stage runs to its end and keeps its last weights; data.val=FILE gives one"
    if lacking := sum(not example.has_evidence for example in splits.train):
        yield (
            f"{lacking} training questions have no evidence in the corpus; "
            "execution rewards and executor training skip them"
        )
    for name, examples in splits.evals.items():
        if lacking := sum(not example.has_evidence for example in examples):
            yield f"{name}: {lacking} of {len(examples)} questions have no evidence in the corpus; they still count"
        if lacking := sum(example.plan is None for example in examples):
            yield f"{name}: {lacking} of {len(examples)} questions have no gold plan; no plan F1 or gold_plan row"
        if labelled := sum(example.model_labelled for example in examples):
            yield f"{name}: {labelled} of {len(examples)} plans are model-labelled, and stand in for gold ones"
