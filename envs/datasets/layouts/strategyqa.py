"""StrategyQA: yes-or-no questions, with a plan that has no sub-answers."""

from apex.core import Example, GoldStep, Passage, Plan
from apex.io.reading import Record
from envs.datasets.layouts.common import answers, identifier


def recognises(record: Record) -> bool:
    """Whether the record has a `qid` with StrategyQA's labels, or is a StrategyQA test row with none."""
    if "question" not in record.fields or "qid" not in record:
        return False
    listed = any(isinstance(record.value(key), list) for key in ("decomposition", "facts"))
    closed = str(record.fields.get("answer")).casefold() in ("true", "false", "yes", "no", "none")
    own = listed and (closed or "evidence" in record) and "step_answers" not in record
    return own or record.fields.keys() == {"qid", "question"}


def parse(record: Record, number: str) -> Example:
    """Return the question with its plan, and with the first set of evidence as its supports."""
    steps = record.texts("decomposition")
    return Example(
        id=identifier(record, number),
        question=record.text("question"),
        answers=answers(record),
        plan=Plan(tuple(steps)) or None,
        steps=(GoldStep(""),) * len(steps),
        supports=tuple(dict.fromkeys(_paragraphs(record.items("evidence")[:1]))),
        scoring="hotpotqa",
    )


def _paragraphs(evidence: object) -> list[Passage]:
    """Return a passage for each id, which is a title, a dash and a number. Skip "operation" and "no_evidence"."""
    if isinstance(evidence, list):
        return [passage for item in evidence for passage in _paragraphs(item)]
    title, _, number = str(evidence).rpartition("-")
    return [Passage(str(evidence), title, "")] if title and number.isdigit() else []
