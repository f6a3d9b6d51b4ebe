"""MoreHopQA: HotpotQA's context, with steps that name their passage by title and have earlier answers filled in."""

from collections.abc import Iterator
from dataclasses import replace

from apex.core import Example, GoldStep, Passage, Plan
from apex.core.plan import unfill
from apex.io.reading import Record
from envs.datasets.layouts import hotpotqa
from envs.datasets.layouts.common import unlabelled
from envs.datasets.layouts.musique import step_text


def recognises(record: Record) -> bool:
    """Whether the record has a question with MoreHopQA's steps."""
    return "question" in record.fields and has_steps(record)


def has_steps(record: Record) -> bool:
    """Whether `question_decomposition` is MoreHopQA's, and not MuSiQue's, which points into `paragraphs` by number."""
    names = record.item_keys("question_decomposition")
    beside_context = bool(names) and "paragraphs" not in record and hotpotqa.has_context(record)
    return "paragraph_support_title" in names or beside_context


def parse(record: Record, number: str) -> Example:
    """Return the question with its plan and passages."""
    return labelled(record, unlabelled(record, number))


def labelled(record: Record, example: Example) -> Example:
    """Add the record's plan and passages to the example."""
    example = hotpotqa.labelled(record, example)
    by_title = {passage.title.casefold(): passage for passage in example.passages}
    texts, steps = list[str](), list[GoldStep]()
    for step, title in _finest(record.children("question_decomposition"), ""):
        texts.append(step_text(unfill(step.text("question"), {k: s.answer for k, s in enumerate(steps, 1)})))
        evidence = (by_title.get(title.casefold()) or Passage.of(title, ""),) if title else ()
        steps.append(GoldStep(step.text("answer", ""), evidence=evidence))
    return replace(
        example,
        plan=Plan(tuple(texts)) or None,
        steps=tuple(steps),
        supports=tuple(dict.fromkeys([*(passage for step in steps for passage in step.evidence), *example.supports])),
        kind=record.text("reasoning_type", example.kind),
    )


def _finest(steps: list[Record], inherited: str) -> Iterator[tuple[Record, str]]:
    """Yield each step with its passage's title. A step that has `details` is replaced by them."""
    for step in steps:
        title, inherited = step.text("paragraph_support_title", "") or inherited, ""
        if details := step.children("details"):
            yield from _finest(details, title)
        else:
            yield step, title
