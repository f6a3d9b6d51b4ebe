"""Finding gold passages in a corpus that may be chunked differently."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from apex.core.data import Example, Passage
from apex.core.scoring import normalize


class EvidenceFinder:
    """Matches by id, else by text, else by title plus the step's answer in the text."""

    def __init__(self, corpus: Iterable[Passage], examples: Iterable[Example], pooled: bool) -> None:
        gold = [passage for example in examples for passage in example.supports]
        ids, texts, titles = {p.id for p in gold}, {_squeeze(p.text) for p in gold}, {_title(p) for p in gold}
        self._pooled = pooled
        self._by_id: dict[str, list[Passage]] = defaultdict(list)
        self._by_text: dict[str, list[Passage]] = defaultdict(list)
        self._by_title: dict[str, list[Passage]] = defaultdict(list)
        for passage in corpus:
            if passage.id in ids:
                self._by_id[passage.id].append(passage)
            if (text := _squeeze(passage.text)) in texts:
                self._by_text[text].append(passage)
            if (title := _title(passage)) and title in titles:
                self._by_title[title].append(passage)

    def find(self, gold: Passage, answer: str = "") -> Sequence[Passage]:
        return (
            self._by_id.get(gold.id)
            or self._by_text.get(_squeeze(gold.text))
            or [p for p in self._by_title.get(_title(gold), ()) if not answer or mentions(p, answer)]
        )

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


def _squeeze(text: str) -> str:
    return " ".join(text.split())


def _title(passage: Passage) -> str:
    return _squeeze(passage.title).casefold()
