"""Reads a predictions file that anyone may have written, in which `answer` is not always the prediction."""

import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from apex.analysis.pairing import pair
from apex.core import Episode, Example, InputError, Passage, Plan, Round, StepResult, exact_match
from apex.io.reading import ID_COLUMNS, Record, normalize_key, read_records

log = logging.getLogger(__name__)
_PREDICTED = (
    "prediction", "predictions", "predicted", "pred", "preds", "prediction_text", "predicted_answer",
    "predicted_answers", "pred_answer", "pred_ans", "answer_pred", "model_prediction", "model_answer",
    "generated_answer", "llm_answer",
)  # fmt: skip
_GENERATED = ("output", "model_output", "response", "model_response", "completion", "generation", "final_answer")
"""These hold either the prediction, or the whole reply that `answer` was taken from."""
_GOLD = re.compile(r"(gold(en)?|reference|true|expected|correct)(_answers?)?|ground_truth")
_NO_ANSWER = re.compile(r"(.*_)?(q?id|question|plan|kind|type|level|aliases|scoring|context|source|split|steps)")
_MOSTLY = 0.9


def read_predictions(
    path: Path,
    examples: Sequence[Example],
    *,
    column: str | None = None,
    encoding: str | None = None,
    with_plans: bool = False,
    with_steps: bool = False,
) -> dict[str, Episode]:
    """Return the predictions by id. They are in `column`, or else in the field that the file's names point to."""
    column = normalize_key(column or "")
    known = {*ID_COLUMNS, "answer", "plan", *_PREDICTED, *_GENERATED, column, column.partition(".")[0]} - {""}
    records = pair(list(read_records(path, known, encoding)), examples, path)
    answers = _answers(records, examples, column)
    planned = any("predicted_plan" in record.fields for record in records.values())
    episodes = {}
    for key, record in records.items():
        steps = record.texts("predicted_plan" if planned else "plan") if with_plans else []
        results = tuple(_step(n, step) for n, step in enumerate(record.children("steps") if with_steps else (), 1))
        episodes[key] = Episode("", Plan(tuple(steps)) or None, steps=results, answer=answers[key])
    return episodes


def _answers(records: Mapping[str, Record], examples: Sequence[Example], path: str) -> dict[str, str]:
    """Return the text at a dotted path. Where the path is empty or ends at an object, a field of that is chosen."""
    name, rest = path or _prediction_column(records, examples), ""
    if not any(name in record.fields for record in records.values()):
        name, _, rest = name.partition(".")
    for record in records.values():
        if name not in record.fields:
            raise record.error(name, "is missing; add it, or name the field of the predictions with --column")
    if not rest and not any(isinstance(record.fields[name], dict) for record in records.values()):
        return {key: record.text(name, "") for key, record in records.items()}
    inner = {
        key: replace(Record.row(record.place, record.child(name).fields), path=f"{record.path}{name}.")
        for key, record in records.items()
        if name in record
    }
    return dict.fromkeys(records, "") | _answers(inner, examples, rest)


def _prediction_column(records: Mapping[str, Record], examples: Sequence[Example]) -> str:
    """Choose the field by its name and, where names leave it open, by whether `answer` is a copy of the gold."""
    fields = list(dict.fromkeys(name for record in records.values() for name in record.fields))
    predicted, generated = ([name for name in fields if name in names] for names in (_PREDICTED, _GENERATED))
    if predicted or "answer" not in fields:
        return _only(predicted or generated or ["answer"], records)
    if any(map(_GOLD.fullmatch, fields)) and not generated:
        return "answer"
    asked = [(records[e.id], e) for e in examples if e.id in records and e.answers]
    copies = sum(_is_gold(record, example) for record, example in asked)
    if generated and copies >= _MOSTLY * len(asked):
        # A right answer that was taken from the reply looks like a copy too.
        taken = all(str(r.fields.get("answer")) in str(r.fields.get(generated[0])) for r in records.values())
        return _only(generated if copies == len(asked) and not taken else ["answer", *generated], records)
    if asked and copies == len(asked):
        first = asked[0][0]
        # It may be the gold file, with the predictions added under any name.
        others = [name for name, value in first.fields.items() if isinstance(value, str | dict) and name != "answer"]
        _only(["answer", *(name for name in others if not _NO_ANSWER.fullmatch(name))], records)
        log.warning("%s: every `answer` is the gold answer; see that this file holds predictions", first.place)
    return "answer"


def _is_gold(record: Record, example: Example) -> bool:
    listed = isinstance(record.value("answer"), list | dict)
    return listed or bool(exact_match(record.text("answer", ""), example.answers, example.scoring))


def _only(names: Sequence[str], records: Mapping[str, Record]) -> str:
    if len(names) > 1:
        first = next(iter(records.values()))
        raise InputError(
            f"{first.place}: either `{names[0]}` or `{names[1]}` may be the prediction; say which, as --column "
            f"{first.path}{names[1]}"
        )
    if names[0] != "answer":
        log.info("the predictions are read from `%s`", names[0])
    return names[0]


def _step(number: int, step: Record) -> StepResult:
    def passages(round_: Record) -> tuple[Passage, ...]:
        return tuple(
            Passage(*(p.text(key, "") for key in ("id", "title", "text"))) for p in round_.children("passages")
        )

    rounds = tuple(Round(round_.text("query", ""), passages(round_)) for round_ in step.children("rounds"))
    return StepResult(number, step.text("question", ""), step.text("answer", ""), rounds)
