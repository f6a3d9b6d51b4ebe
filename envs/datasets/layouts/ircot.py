"""IRCoT's processed files. Its MuSiQue steps have the earlier answers filled in; they become `#k` again."""

import re

from apex.core import Example, GoldStep, Passage, Plan
from apex.core.plan import unfill
from apex.io.reading import Record
from envs.datasets.layouts.common import has_answer, identifier
from envs.datasets.layouts.musique import paragraph, step_text


def recognises(record: Record) -> bool:
    """Whether the record has IRCoT's `question_text` and `answers_objects`."""
    return "question_text" in record.fields and "answers_objects" in record


def parse(record: Record, number: str) -> Example:
    """Return the question with its contexts and, if its reasoning steps have answers, a plan."""
    answers = tuple(filter(None, map(_answer, record.children("answers_objects"))))
    if not answers:
        raise record.error("answers_objects", "holds no answer; fill it in or remove the row")
    contexts = record.children("contexts")
    supports = tuple(paragraph(row) for row in contexts if row.flag("is_supporting"))
    solved = [step.rpartition(">>>>") for step in record.texts("reasoning_steps")]
    facts = [(asked.strip(), answer.strip()) for asked, _, answer in solved] if all(s[0] for s in solved) else []
    texts = [unfill(asked, {k: a for k, (_, a) in enumerate(facts[:i], 1)}) for i, (asked, _) in enumerate(facts)]
    key = identifier(record, number)
    return Example(
        id=key,
        question=record.text("question_text"),
        answers=answers,
        plan=Plan(tuple(map(step_text, texts))) or None,
        steps=tuple(GoldStep(answer, evidence=_evidence(asked, answer, supports)) for asked, answer in facts),
        supports=supports,
        passages=tuple(passage for passage in map(paragraph, contexts) if passage.text),
        scoring="musique" if re.match(r"\dhop", key) else "hotpotqa",
    )


def _answer(answer: Record) -> str:
    date = [answer.child("date").text(part, "") for part in ("day", "month", "year")]
    return answer.text("number", "") or ", ".join(answer.texts("spans")) or " ".join(filter(None, date))


def _evidence(asked: str, answer: str, supports: tuple[Passage, ...]) -> tuple[Passage, ...]:
    """Return the support with the most of the step's words, preferring those that have the answer."""
    words = set(re.findall(r"\w+", asked.casefold()))

    def fit(passage: Passage) -> tuple[bool, int]:
        shared = words & set(re.findall(r"\w+", f"{passage.title} {passage.text}".casefold()))
        return has_answer(passage, answer), len(shared)

    return (max(supports, key=fit),) if supports else ()
