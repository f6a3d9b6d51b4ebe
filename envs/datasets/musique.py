"""MuSiQue's own layout, with or without paragraphs."""

import re

from apex.core import Example, GoldStep, Passage, Plan
from apex.core.records import Record
from envs.datasets.relations import as_question

_KIND = re.compile(r"(\dhop\d?)__")


def recognises(record: Record) -> bool:
    """Also the bare `id`, `question` and `answer`, which are scored by MuSiQue's rule."""
    return "question" in record and "id" in record


def parse(record: Record) -> Example:
    if record.fields.get("answerable") is False:
        raise record.error("answerable", "is false, and such questions are not supported; use MuSiQue-Ans")
    paragraphs = record.children("paragraphs")
    passages = [Passage.of(p.text("title", ""), p.text("paragraph_text")) for p in paragraphs]
    by_index = {p.text("idx", str(i)): passages[i] for i, p in enumerate(paragraphs)}

    decomposition, steps = record.children("question_decomposition"), []
    for step in decomposition:
        index = step.text("paragraph_support_idx", "") if passages else ""
        if index and index not in by_index:
            raise step.error("paragraph_support_idx", f"is {index}, and no paragraph has that idx; mend it")
        steps.append(GoldStep(step.text("answer", ""), step.text("id", ""), (by_index[index],) if index else ()))
    marked = [passage for passage, p in zip(passages, paragraphs, strict=True) if p.text("is_supporting", "") == "yes"]
    # MuSiQue leaves a space after a reference, as in "Where is #1 ?".
    texts = [re.sub(r"(#\d+) (?=[?,]|'s)", r"\1", as_question(step.text("question"))) for step in decomposition]
    kind = _KIND.match(record.identifier("id"))
    return Example(
        id=record.identifier("id"),
        question=record.text("question"),
        answers=(record.text("answer"), *filter(None, record.texts("answer_aliases"))),
        plan=Plan(tuple(texts)) if texts else None,
        steps=tuple(steps),
        supports=tuple(dict.fromkeys([passage for step in steps for passage in step.evidence] + marked)),
        passages=tuple(passages),
        kind=kind[1] if kind else "",
    )
