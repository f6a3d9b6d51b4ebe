"""Finding gold passages in a corpus that may be chunked differently, and telling what a passage says."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache, cached_property, lru_cache
from itertools import islice
from statistics import fmean

from apex.core.corpus import KEYS, Corpus
from apex.core.data import Example, GoldStep, Passage
from apex.core.episode import Episode, StepResult
from apex.core.names import NAME
from apex.core.scoring import normalize

_MOST_CHUNKS = 16
"""At most this many chunks stand for a step's gold passage."""
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u9fff\uac00-\ud7af"
"""The scripts that put no spaces around a name."""
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]+")


class EvidenceFinder:
    """A matcher of gold passages to a corpus: by id, else by text, else by title plus the step's answer in the text."""

    def __init__(self, corpus: Iterable[Passage], examples: Iterable[Example], pooled: bool) -> None:
        wanted = {request for example in examples for request in _requests(example)}
        self._pooled = pooled
        self._sharing = corpus.sharing if isinstance(corpus, Corpus) else _by_one_pass(corpus, {p for p, _ in wanted})
        self._page = lru_cache(1)(lambda title: _Page(self._same("title", Passage("", title, ""))))
        self._match = cache(self._search)
        for gold, answer in sorted(wanted, key=lambda request: _title(request[0])):  # So each page is read once.
            self._match(gold, answer)

    def find(self, gold: Passage, answer: str = "") -> Sequence[Passage]:
        """Return the corpus passages that stand for `gold`. Other chunks of its page must mention `answer`."""
        return self._match(gold, answer)[0]

    def locate(self, example: Example) -> Example:
        """Return the example with its evidence matched to the corpus, and `has_evidence` and `support_ids` set."""
        if not example.supports:
            # A pooled corpus holds only what questions brought. A user's own corpus gets the benefit of the doubt.
            return replace(example, has_evidence=bool(example.passages) or not self._pooled)
        steps = tuple(map(self._located_step, example.steps))
        lost = any(old.evidence and not new.evidence for old, new in zip(example.steps, steps, strict=True))
        found = tuple(self._support_ids(example, gold) for gold in example.supports)
        return replace(example, steps=steps, has_evidence=not lost and all(found), support_ids=found)

    def _located_step(self, step: GoldStep) -> GoldStep:
        evidence = tuple(p for gold in step.evidence for p in self.find(gold, step.answer)[:_MOST_CHUNKS])
        return step if evidence == step.evidence else replace(step, evidence=evidence)

    def _support_ids(self, example: Example, gold: Passage) -> frozenset[str]:
        """Return the ids of the chunks that answer a step that rests on `gold`, or else of all that stand for it."""
        answers = [step.answer for step in example.steps if step.answer and gold in step.evidence]
        return frozenset[str]().union(*(self._match(gold, a)[1] for a in answers)) or self._match(gold, "")[1]

    def _search(self, gold: Passage, answer: str) -> tuple[Sequence[Passage], frozenset[str]]:
        """Return the matches and their ids. Questions that name one page share both objects, however long it is."""
        by_id = [p for p in self._sharing("id", gold) if p == gold or _title(p) == _title(gold) or not gold.title]
        if not (found := by_id or self._same("text", gold)):
            page = self._page(_title(gold))
            if not answer:
                return page.chunks, page.ids
            # A page in one piece is the evidence even if it writes the answer differently.
            found = page.chunks if len(page.chunks) == 1 and not gold.text else page.mentioning(answer)
        return found, frozenset(passage.id for passage in found)

    def _same(self, key: str, gold: Passage) -> list[Passage]:
        return [passage for variant in _quote_variants(key, gold) for passage in self._sharing(key, variant)]


class _Page:
    """The chunks that share a title."""

    def __init__(self, chunks: list[Passage]) -> None:
        self.chunks, self.ids = chunks, frozenset(chunk.id for chunk in chunks)

    def mentioning(self, answer: str) -> list[Passage]:
        """Return the chunks that mention the answer. Only those that have its rarest word are read."""
        rarest = [min((self._by_word[w] for w in form.split()), key=len) for form in _forms(answer) if form.strip()]
        found = (islice((at for at in places if mentions(self.chunks[at], answer)), _MOST_CHUNKS) for places in rarest)
        return [self.chunks[at] for at in sorted(set[int]().union(*found))[:_MOST_CHUNKS]]

    @cached_property
    def _by_word(self) -> dict[str, list[int]]:
        places = defaultdict(list)
        for at, chunk in enumerate(self.chunks):
            for word in set("".join(_forms(chunk.text)).split()):
                places[word].append(at)
        return places


def mentions(passage: Passage, answer: str) -> bool:
    """Whether the passage's text has the answer as whole words, whatever their case and punctuation."""
    return any(own.strip() and own in text for own, text in zip(_forms(answer), _forms(passage.text), strict=True))


def states(passage: Passage, step: str, answer: str, evidence: Iterable[Passage]) -> bool:
    """Whether a passage gives a step's answer: it mentions it, and has the evidence's title or the step's names."""
    if is_yes_or_no(answer) or not mentions(passage, answer):
        return False
    whole, names = Passage("", "", f"{passage.title} {passage.text}"), NAME.findall(step)
    on_the_page = bool(passage.title) and _title(passage) in map(_title, evidence)
    return on_the_page or (bool(names) and all(mentions(whole, name) for name in names))


def is_yes_or_no(answer: str) -> bool:
    """Whether the answer is just "yes" or "no"."""
    return normalize(answer) in ("yes", "no")


def is_copy(passage: Passage, gold: Passage) -> bool:
    """Whether `passage` is the very passage that the data set marks, and not just a chunk with its title."""
    return passage.id == gold.id or (bool(gold.text) and normalize(passage.text) == normalize(gold.text))


def found_supports(example: Example, passages: Sequence[Passage]) -> list[bool]:
    """Return whether each supporting passage is among `passages`. Until it is matched to a corpus, titles decide."""
    ids, titles = {passage.id for passage in passages}, set(map(_title, passages)) - {""}
    if example.support_ids:
        return [not wanted.isdisjoint(ids) for wanted in example.support_ids]
    return [_title(gold) in titles or any(is_copy(p, gold) for p in passages) for gold in example.supports]


def support_recall(example: Example, episode: Episode) -> float:
    """Return the share of the question's supporting passages that the episode found."""
    return fmean(found_supports(example, episode.passages))


def source_of(step: StepResult) -> Passage | None:
    """Return the step's latest passage that mentions its answer, else its latest passage, or None if it has none."""
    seen = [passage for round_ in reversed(step.rounds) for passage in round_.passages]
    return next((passage for passage in seen if mentions(passage, step.answer)), seen[0]) if seen else None


def _forms(text: str) -> tuple[str, str]:
    """Return the text's words between spaces, in two forms: as scored ("U.S." is "us"), and split at every mark."""
    return f" {normalize(text)} ", f" {' '.join(_WORD.findall(text.casefold()))} "


def _title(passage: Passage) -> str:
    return KEYS["title"](passage).replace('""', '"')


def _quote_variants(key: str, gold: Passage) -> list[Passage]:
    """Return `gold` with its quotes as given, single and doubled, since Wikipedia 2018 doubles every quote."""
    if '"' not in (given := getattr(gold, key)):
        return [gold]
    plain = given.replace('""', '"')
    return [replace(gold, **{key: text}) for text in dict.fromkeys((given, plain, plain.replace('"', '""')))]


def _requests(example: Example) -> Iterator[tuple[Passage, str]]:
    yield from ((gold, "") for gold in example.supports)
    yield from ((gold, step.answer) for step in example.steps for gold in step.evidence)


def _by_one_pass(corpus: Iterable[Passage], gold: Iterable[Passage]) -> Callable[[str, Passage], list[Passage]]:
    """Return a stand-in for `Corpus.sharing` that knows only these gold passages, built in one pass over the corpus."""
    values = {(name, key(s)) for p in gold for name, key in KEYS.items() for s in _quote_variants(name, p)}
    found = {(name, value): list[Passage]() for name, value in values if value}
    for passage in corpus if found else ():
        for name, key in KEYS.items():
            if (same := found.get((name, key(passage)))) is not None:
                same.append(passage)
    return lambda name, passage: found.get((name, KEYS[name](passage)), [])
