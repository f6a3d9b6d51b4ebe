"""2WikiMultihopQA: HotpotQA's layout, with evidence triples that give a plan.

Each triple is a step. One whose subject is an earlier triple's object refers to that step. A comparison's plan has only
its look-ups, since the executor compares their answers when it composes.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from typing import NamedTuple

from apex.core import Example, GoldStep, Passage, Plan
from apex.io.reading import Record
from envs.datasets.layouts import hotpotqa
from envs.datasets.layouts.common import has_answer
from envs.datasets.layouts.relations import asking

_CHAINS = ("compositional", "inference")
_MOST_TRIPLES = 64


class Triple(NamedTuple):
    """One fact of a question's evidence."""

    subject: str
    relation: str
    object: str


def recognises(record: Record) -> bool:
    """Whether the record has a question with evidence triples."""
    return "question" in record.fields and _has_triples(record)


def _has_triples(record: Record) -> bool:
    given = record.value("evidences")
    listed = isinstance(given, list) and (not given or any(isinstance(row, list) and len(row) == 3 for row in given))
    return listed or "relation" in record.item_keys("evidences")


def parse(record: Record, number: str) -> Example:
    """Return the question with its passages and a plan."""
    return planned(record, hotpotqa.parse(record, number))


def planned(record: Record, example: Example) -> Example:
    """Add the plan that the record's triples give to the example, if it has any."""
    if not _has_triples(record) or not (triples := _triples(record)):
        return example
    parents = _parents(triples, example)
    pages = [_page(t, None if p is None else triples[p], example) for t, p in zip(triples, parents, strict=True)]
    subjects = [_as_asked(t.subject, page, example.question) for t, page in zip(triples, pages, strict=True)]
    chains: list[list[int]] = []
    for position, parent in enumerate(parents):
        chains.append([position] if parent is None else [*chains[parent], position])
    # Level by level, and within a level as the question names them: a planner cannot know the triples' order.
    order = sorted(range(len(triples)), key=lambda i: (len(chains[i]), example.question.find(subjects[chains[i][0]])))
    marks = {position: f"#{number}" for number, position in enumerate(order, 1)}
    texts = [asking(marks[chains[i][-2]] if chains[i][1:] else subjects[i], triples[i].relation) for i in order]
    steps = [GoldStep(triples[i].object, " >> ".join(triples[i][:2]), pages[i]) for i in order]
    return replace(example, plan=Plan(tuple(texts)), steps=tuple(steps))


def _triples(record: Record) -> list[Triple]:
    """Return the triples. Of those with the same subject and relation, only the first is kept."""
    found: dict[tuple[str, str], Triple] = {}
    for row in hotpotqa.rows(record, "evidences", *Triple._fields):
        triple = Triple(
            row.text(row.first("subject", "fact")), row.text("relation"), row.text(row.first("object", "entity"))
        )
        found.setdefault((triple.subject, triple.relation), triple)
    if len(found) > _MOST_TRIPLES:
        raise record.error("evidences", f"has over {_MOST_TRIPLES} triples; keep those that the answer rests on")
    return list(found.values())


def _parents(triples: Sequence[Triple], example: Example) -> list[int | None]:
    """Return each triple's parent. Triples may write a name differently, so the question's type decides first."""
    if example.kind in _CHAINS and len(triples) == 2:
        return [None, 0]
    if example.kind == "comparison":
        return [None] * len(triples)
    if example.kind == "bridge_comparison" and len(triples) == 4 and triples[0].relation == triples[1].relation:
        fit = [[_likeness(first.object, second.subject) for second in triples[2:]] for first in triples[:2]]
        return [None, None, 0, 1] if fit[0][0] + fit[1][1] >= fit[0][1] + fit[1][0] else [None, None, 1, 0]
    likes = [[_likeness(earlier.object, t.subject) for earlier in triples[:i]] for i, t in enumerate(triples)]
    return [row.index(max(row)) if max(row, default=0) > 0.75 else None for row in likes]


def _page(triple: Triple, parent: Triple | None, example: Example) -> tuple[Passage, ...]:
    """Return the supporting passage about the triple's subject."""
    names = [triple.subject, *([parent.object] if parent else ())]

    def fit(page: Passage) -> float:
        title = re.sub(r" \(.*\)$", "", page.title)
        return max(_likeness(name, title) for name in names) + 0.3 * has_answer(page, triple.object)

    return (max(example.supports, key=fit),) if example.supports else ()


def _as_asked(subject: str, pages: Sequence[Passage], question: str) -> str:
    """Return the name as the question writes it, since that is all that a planner sees."""
    for name in (*(page.title for page in pages), subject):
        if name and (found := re.search(re.escape(name), question, re.IGNORECASE)):
            return found[0]
    return subject


def _likeness(a: str, b: str) -> float:
    return SequenceMatcher(None, a.casefold()[:200], b.casefold()[:200]).ratio()
