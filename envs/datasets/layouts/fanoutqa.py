"""FanOutQA: a step finds a list of things, and a further step asks about each of them.

Its steps name those things, which a planner cannot know. Each name becomes a reference, as "the second of #1".
A step that has a decomposition of its own comes after that, and rests on it.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from apex.core import Example, GoldStep, Passage, Plan
from apex.core.plan import references
from apex.io.reading import Record
from envs.datasets.layouts.common import identifier

_ORDINALS = ("first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth", "tenth")


@dataclass(frozen=True)
class _Step:
    number: int
    text: str
    row: Record


def recognises(record: Record) -> bool:
    """Whether the record has FanOutQA's decomposition or evidence."""
    own = {"question", "depends_on"} <= record.item_keys("decomposition")
    return "question" in record.fields and (own or "title" in record.item_keys("necessary_evidence"))


def parse(record: Record, number: str) -> Example:
    """Return the question, with its nested decomposition flattened into a plan."""
    steps: list[_Step] = []
    _add_steps(record, steps, [])
    gold = tuple(GoldStep(_answer(step.row), evidence=_pages([step.row.child("evidence")])) for step in steps)
    supports = (*(page for step in gold for page in step.evidence), *_pages(record.children("necessary_evidence")))
    return Example(
        id=identifier(record, number),
        question=record.text("question"),
        answers=tuple(filter(None, [_answer(record)])),
        plan=Plan(tuple(step.text for step in steps)) or None,
        steps=gold,
        supports=tuple(dict.fromkeys(supports)),
    )


def _add_steps(parent: Record, steps: list[_Step], inherited: Sequence[_Step]) -> list[_Step]:
    """Add the steps under `parent`, each after its own parts, and return those that are directly under it."""
    direct = []
    for row in parent.children("decomposition"):
        wanted = row.texts("depends_on")
        needed = [step for step in steps if step.row.text("id", "") in wanted]
        parts = _add_steps(row, steps, [*inherited, *needed])
        text = _referring(row.text("question"), [*inherited, *needed])
        if unnamed := [f"#{step.number}" for step in (*needed, *parts) if step.number not in references(text)]:
            text = f"Given {' and '.join(unnamed)}: {text}"
        steps.append(_Step(len(steps) + 1, text, row))
        direct.append(steps[-1])
    return direct


def _referring(text: str, earlier: Sequence[_Step]) -> str:
    marks = {}
    for step in earlier:
        names = _things(step.row)
        for i, name in enumerate(names):
            which = f"the {_ORDINALS[i]}" if i < len(_ORDINALS) else f"item {i + 1}"
            marks[name.casefold()] = f"{which} of #{step.number}" if len(names) > 1 else f"#{step.number}"
    known = "|".join(map(re.escape, sorted(filter(None, marks), key=len, reverse=True)))
    return (
        re.sub(rf"(?i)(?<![\w#])(?:{known})(?!\w)", lambda m: marks.get(m[0].casefold(), m[0]), text) if known else text
    )


def _things(row: Record) -> list[str]:
    """Return what the row's answer names: the items of a list, the keys of an object, or the answer itself."""
    value = row.value("answer")
    return (
        [row.as_text("answer", item) for item in value] if isinstance(value, list | dict) else [row.text("answer", "")]
    )


def _answer(row: Record) -> str:
    """Return the whole answer as one text, since a list here is not a choice of aliases."""
    if isinstance(value := row.value("answer"), dict):
        return ", ".join(f"{key}: {row.as_text('answer', item)}" for key, item in value.items() if item is not None)
    return ", ".join(_things(row))


def _pages(evidence: Sequence[Record]) -> tuple[Passage, ...]:
    return tuple(Passage.of(title, "") for page in evidence if (title := page.text("title", "")))
