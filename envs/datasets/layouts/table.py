"""A plain table of questions and answers, with columns for any other labels. A mapping of fields ends here too."""

from apex.core import Example, GoldStep, Passage, Plan
from apex.core.evidence import mentions
from apex.core.reading import Record
from envs.datasets.layouts.common import QUESTIONS, answers, identifier, one_or_many
from envs.datasets.layouts.musique import scoring, step_text

FIELDS = (
    "id", "question", "answer", "aliases", "kind", "scoring",
    "plan", "step_answers", "step_titles", "titles", "texts", "supporting", "supporting_titles",
)  # fmt: skip


def recognises(record: Record) -> bool:
    return record.first(*QUESTIONS) in record.fields


def parse(record: Record, number: str) -> Example:
    question = record.text(record.first(*QUESTIONS))
    texts = one_or_many(record, record.first("texts", "context", "passages", "passage"))
    titles = _beside(record, record.first("titles", "title"), len(texts), "text") if texts else []
    passages = [Passage.of(title, text) for title, text in zip(titles, texts, strict=True)]
    flags = _beside(record, "supporting", len(texts), "text")
    marked = [p for p, flag in zip(passages, flags, strict=True) if record.as_flag("supporting", flag)]

    def titled(title: str) -> list[Passage]:
        return [passage for passage in passages if passage.title == title] or [Passage.of(title, "")] if title else []

    marked += [passage for title in one_or_many(record, "supporting_titles") for passage in titled(title)]
    plan = [line for step in one_or_many(record, record.first("plan", "decomposition")) for line in step.splitlines()]
    plan = [step_text(step.strip()) for step in plan if step.strip()]
    labels = zip(*(_beside(record, key, len(plan), "step") for key in ("step_answers", "step_titles")), strict=True)
    steps = [
        GoldStep(answer, evidence=tuple(titled(title) or (p for p in marked if answer and mentions(p, answer))))
        for answer, title in labels
    ]
    return Example(
        id=identifier(record, number),
        question=question,
        answers=answers(record),
        plan=Plan(tuple(plan)) or None,
        steps=tuple(steps),
        supports=tuple(dict.fromkeys([*marked, *(passage for step in steps for passage in step.evidence)])),
        passages=tuple(passage for passage in passages if passage.text),
        scoring=scoring(record),
        kind=record.text(record.first("kind", "type"), ""),
    )


def _beside(record: Record, key: str, count: int, each: str) -> list[str]:
    found = one_or_many(record, key) or [""] * count
    if len(found) != count:
        raise record.error(key, f"has {len(found)} values, and there are {count} {each}s; give one for each {each}")
    return found
