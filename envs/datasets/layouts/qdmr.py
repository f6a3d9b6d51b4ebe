"""Break: questions with no answers, whose plans are written in QDMR, as `return X ;return Y of #1`."""

import re
from dataclasses import replace

from apex.core import Example
from apex.io.reading import Record
from envs.datasets.layouts import table


def recognises(record: Record) -> bool:
    """Whether the record has a question and a decomposition in QDMR."""
    plan = record.fields.get("decomposition")
    written = isinstance(plan, str) and ("operators" in record.fields or plan.lstrip().startswith("return "))
    return written and table.recognises(record)


def parse(record: Record, number: str) -> Example:
    """Return the question with its plan, without the extra spaces that Break's tokeniser left."""
    text = re.sub(r" (?=,|'s\b)", "", " ".join(record.text("decomposition", "").split()))
    steps = [step.strip().removeprefix("return ") for step in text.split(";")]
    return table.parse(replace(record, fields={**record.fields, "decomposition": steps}), number)
