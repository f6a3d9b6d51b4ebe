"""MuSiQue's own layout, Ans or Full, with or without paragraphs. `apex label` writes it too."""

import re
from collections.abc import Sequence
from typing import Any

from apex.core import Example, GoldStep, Passage, Plan
from apex.core.scoring import RULES
from apex.io.reading import Record
from envs.datasets.layouts.common import unlabelled
from envs.datasets.layouts.relations import as_question

_KIND = re.compile(r"(\dhop\d?)__")


def recognises(record: Record) -> bool:
    """Whether the record has a question with MuSiQue's decomposition or paragraphs."""
    steps = record.value("question_decomposition")
    planned = isinstance(steps, dict) or (isinstance(steps, list) and all(isinstance(step, dict) for step in steps))
    names = record.item_keys("paragraphs")
    own = "paragraph_text" in names or ("text" in names and not names.isdisjoint(("idx", "is_supporting")))
    return "question" in record.fields and (planned or own or record.value("paragraphs") == [])


def parse(record: Record, number: str) -> Example | None:
    """Return the question with its plan and paragraphs, or None if it is unanswerable."""
    if not record.flag("answerable", default=True):
        return None
    return labelled(record, unlabelled(record, number))


def labelled(record: Record, example: Example) -> Example:
    """Add the record's plan and paragraphs to the example."""
    rows = record.children("paragraphs")
    indexed = paragraphs(rows)
    passages, by_index = [passage for _, passage in indexed], dict(indexed)
    decomposition = record.children("question_decomposition")
    steps = [GoldStep(s.text("answer", ""), s.text("id", ""), _evidence(s, by_index)) for s in decomposition]
    marked = [p for p, row in zip(passages, rows, strict=True) if row.flag("is_supporting")]
    evidence = [passage for step in steps for passage in step.evidence]
    kind = _KIND.match(example.id)
    return Example(
        id=example.id,
        question=example.question,
        answers=example.answers,
        plan=Plan(tuple(step_text(step.text("question")) for step in decomposition)) if steps else None,
        steps=tuple(steps),
        supports=tuple(dict.fromkeys(evidence + marked)),
        passages=tuple(passage for passage in passages or evidence if passage.text),
        scoring=scoring(record),
        kind=kind[1] if kind else record.text("type", example.kind),
        model_labelled=record.flag("model_labelled"),
    )


def paragraphs(rows: Sequence[Record]) -> list[tuple[str, Passage]]:
    """Return the `idx` and the passage of each paragraph."""
    return [(row.text("idx", str(i)), paragraph(row)) for i, row in enumerate(rows)]


def paragraph(row: Record) -> Passage:
    """Return one paragraph as a passage."""
    return Passage.of(row.text("title", ""), row.prose(row.first("paragraph_text", "text")))


def step_text(text: str) -> str:
    """Return a step as a question, without the space that MuSiQue leaves after a reference ("Where is #1 ?")."""
    return re.sub(r"(#\d+) (?=[?,]|'s)", r"\1", as_question(text))


def scoring(record: Record) -> str:
    """Return the scoring rule that the record names, or else MuSiQue's."""
    if (rule := record.text("scoring", "") or RULES[0]) not in RULES:
        raise record.error("scoring", f"is {rule[:40]!r}; make it {' or '.join(RULES)}")
    return rule


def musique_row(example: Example) -> dict[str, Any]:
    """Return a row in MuSiQue's layout that reads back as this question."""
    evidence = [step.evidence[0] if step.evidence else None for step in example.steps]
    supports = {(p.title, p.text) for p in example.supports}
    every = list(dict.fromkeys((p.title, p.text) for p in (*example.passages, *example.supports, *evidence) if p))
    return {
        "id": example.id,
        "question": example.question,
        "answer": example.answers[0],
        "answer_aliases": example.answers[1:],
        "type": example.kind,
        "scoring": example.scoring,
        "model_labelled": example.model_labelled,
        "question_decomposition": [
            {
                "id": s.id,
                "question": text,
                "answer": s.answer,
                "paragraph_support_idx": p and every.index((p.title, p.text)),
            }
            for text, s, p in zip(example.plan.steps if example.plan else (), example.steps, evidence, strict=False)
        ],
        "paragraphs": [
            {"idx": i, "title": title, "paragraph_text": text, "is_supporting": (title, text) in supports}
            for i, (title, text) in enumerate(every)
        ],
    }


def _evidence(step: Record, by_index: dict[str, Passage]) -> tuple[Passage, ...]:
    if "support_paragraph" in step:  # As FlashRAG keeps it.
        return (paragraph(step.child("support_paragraph")),)
    index = step.text("paragraph_support_idx", "") if by_index else ""
    if index and index not in by_index:
        raise step.error("paragraph_support_idx", f"is {index}, and no paragraph has that idx; fix it")
    return (by_index[index],) if index else ()
