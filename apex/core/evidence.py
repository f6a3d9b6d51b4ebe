"""Finding gold passages in a corpus that may be chunked differently."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache
from statistics import fmean

from apex.core.corpus import KEYS, Corpus
from apex.core.data import Example, Passage
from apex.core.episode import Episode, StepResult
from apex.core.scoring import normalize


class EvidenceFinder:
    """Matches by id, else by text, else by title plus the step's answer in the text."""

    def __init__(self, corpus: Iterable[Passage], examples: Iterable[Example], pooled: bool) -> None:
        self._pooled = pooled
        self._sharing = cache(corpus.sharing) if isinstance(corpus, Corpus) else _by_one_pass(corpus, examples)

    def find(self, gold: Passage, answer: str = "") -> Sequence[Passage]:
        if same := self._sharing("id", gold) or self._sharing("text", gold):
            return same
        titled = self._sharing("title", gold)
        if not answer or (len(titled) == 1 and not gold.text):  # Known by its title, and there is no other of it.
            return titled
        return [passage for passage in titled if mentions(passage, answer)]

    def locate(self, example: Example) -> Example:
        """The example, with its steps' evidence as the corpus holds it and `has_evidence` settled."""
        if not example.supports:
            # A pooled corpus holds only what questions brought. A user's own corpus gets the benefit of the doubt.
            return replace(example, has_evidence=bool(example.passages) or not self._pooled)
        steps = tuple(
            replace(step, evidence=tuple(p for gold in step.evidence for p in self.find(gold, step.answer)))
            for step in example.steps
        )
        lost = any(old.evidence and not new.evidence for old, new in zip(example.steps, steps, strict=True))
        found = tuple(frozenset(p.id for p in self.find(gold)) for gold in example.supports)
        return replace(example, steps=steps, has_evidence=not lost and all(found), support_ids=found)


def mentions(passage: Passage, answer: str) -> bool:
    return f" {normalize(answer)} " in f" {normalize(passage.text)} "


def support_recall(example: Example, episode: Episode) -> float:
    """The share of the question's supporting passages that the episode found."""
    found = {passage.id for passage in episode.passages}
    wanted = example.support_ids or [frozenset({passage.id}) for passage in example.supports]
    return fmean(not ids.isdisjoint(found) for ids in wanted)


def source_of(step: StepResult) -> Passage | None:
    """The latest passage that holds the step's answer, or else the latest of all. None if it found none."""
    seen = [passage for round_ in reversed(step.rounds) for passage in round_.passages]
    return next((passage for passage in seen if mentions(passage, step.answer)), seen[0]) if seen else None


def _by_one_pass(corpus: Iterable[Passage], examples: Iterable[Example]) -> Callable[[str, Passage], list[Passage]]:
    """`Corpus.sharing`, for the examples' supports."""
    gold = {passage for example in examples for passage in example.supports}
    found = {(name, value): list[Passage]() for name, key in KEYS.items() for p in gold if (value := key(p))}
    for passage in corpus if gold else ():
        for name, key in KEYS.items():
            if (same := found.get((name, key(passage)))) is not None:
                same.append(passage)
    return lambda name, passage: found.get((name, KEYS[name](passage)), [])
