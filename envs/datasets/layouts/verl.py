"""verl's and Search-R1's rows: a chat `prompt`, and the answers under `reward_model.ground_truth`."""

import re

from apex.core import Example
from apex.io.reading import Record
from envs.datasets.layouts import flashrag
from envs.datasets.layouts.common import identifier, spellings

_LEAD_IN = re.compile(r"(?:^|(?<=[.:!?>\n]) ?)Question:")


def recognises(record: Record) -> bool:
    """Whether the record has `reward_model.ground_truth`."""
    return "ground_truth" in record.item_keys("reward_model")


def parse(record: Record, number: str) -> Example | None:
    """Return the question with the labels in its `metadata`, or None if it is unanswerable."""
    return flashrag.labelled(record, bare(record, number))


def bare(record: Record, number: str) -> Example:
    """Return the question and its answers, with no other labels.

    Merged files number each `data_source` from 0, so it is part of the id. It is also the kind, to give scores by
    source.
    """
    source, key = record.text("data_source", ""), identifier(record, "")
    key = f"{source}/{key}" if key and source else key or number
    return Example(key, _question(record), _answers(record.child("reward_model")), kind=source)


def _question(record: Record) -> str:
    for holder in (record, record.child("extra_info")):
        if question := holder.text("question", ""):
            return question
    if isinstance(record.value("prompt"), str):
        prompt = record.text("prompt")
    else:
        turns = [turn.text("content", "") for turn in record.children("prompt") if turn.text("role", "") == "user"]
        prompt = turns[-1] if turns else ""
    if not (
        question := (parts if len(parts := _LEAD_IN.split(prompt)) > 1 else prompt.split("Question:", 1))[-1].strip()
    ):
        raise record.error("prompt", "holds no question from the user; add one, or a `question` field")
    return question


def _answers(reward: Record) -> tuple[str, ...]:
    nested = isinstance(truth := reward.value("ground_truth"), dict) and "target" in truth
    holder, key = (reward.child("ground_truth"), "target") if nested else (reward, "ground_truth")
    if not (found := tuple(filter(None, spellings(holder, key)))):
        raise holder.error(key, "is missing or empty; fill it in or remove the row")
    return found
