"""GlobalRAG: FlashRAG's or verl's rows, with `metadata.plan` and, for the sub-answers, `metadata.graph`."""

import re
from dataclasses import replace

from apex.core import Example, GoldStep, Passage, Plan
from apex.io.reading import Record
from envs.datasets.layouts import flashrag, verl
from envs.datasets.layouts.common import unlabelled
from envs.datasets.layouts.musique import step_text
from envs.datasets.passages import parse_passage


def recognises(record: Record) -> bool:
    """Whether the record's `metadata.plan` has steps called Q1, Q2 and so on."""
    return any(re.fullmatch(r"Q\d+", str(key)) for key in flashrag.metadata(record).item_keys("plan"))


def parse(record: Record, number: str) -> Example:
    """Return the question with its plan, in which each `<Ak>` becomes `#k`."""
    example = verl.bare(record, number) if verl.recognises(record) else unlabelled(record, number)
    labels = flashrag.metadata(record)
    plan = labels.child("plan")
    # Parquet gives every row every step's key, with no value where the plan is shorter.
    keys = sorted((key for key in plan.fields if key in plan), key=lambda key: (len(str(key)), str(key)))
    if keys != [f"Q{n}" for n in range(1, len(keys) + 1)] or not all(any(plan.texts(key)[:1]) for key in keys):
        raise labels.error("plan", 'must read {"Q1": [text, "<A1>"], "Q2": ...}')
    texts = [step_text(re.sub(r"<A(\d+)>", r"#\1", plan.texts(key)[0])) for key in keys]
    graph = labels.value("graph")
    one = isinstance(graph, dict) and not any(isinstance(node, list) for node in graph.values())
    graphs = [labels.child("graph")] if one else labels.children("graph")
    nodes = [next((g.child(key) for g in graphs if key in g), Record(record.place, {})) for key in keys]
    steps = tuple(GoldStep(node.text("answer", ""), evidence=_supports(node)) for node in nodes)
    supports = tuple(dict.fromkeys(passage for step in steps for passage in step.evidence))
    return replace(
        example,
        plan=Plan(tuple(texts)) if texts else None,
        steps=steps,
        supports=supports,
        passages=tuple(passage for passage in supports if passage.text),
    )


def _supports(node: Record) -> tuple[Passage, ...]:
    """Return a step's supports, each given as an object, a text or a title. A bare number is skipped."""
    found, given = [], node.value("supports") or []
    for item in given if isinstance(given, list) else [given]:
        if isinstance(item, dict):
            found.append(parse_passage(Record(node.place, item, f"{node.path}supports.")))
        elif not (text := node.as_text("supports", item)).isdigit() and text:
            titled = "\n" not in text and len(text.split()) <= 12
            found.append(Passage.of(text, "") if titled else parse_passage(Record(node.place, {"contents": text})))
    return tuple(found)
