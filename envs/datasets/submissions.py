"""Predictions in the forms that the official scripts of MuSiQue, HotpotQA and 2Wiki read."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from apex.core import Episode, Passage
from apex.core.evidence import mentions, source_of
from apex.io.reading import Record
from envs.datasets.layouts import flashrag, hotpotqa, musique
from envs.datasets.layouts.relations import relation_asked

FORMATS = ("musique", "hotpotqa", "2wiki")
_NOTHING = Episode("", None)


def submission(rows: Sequence[tuple[str, Record]], episodes: Mapping[str, Episode], form: str) -> str:
    """Return the text of a submission file, with an entry for each id and record, in their order."""
    if form == "musique":
        return "".join(json.dumps(_musique(key, record, episodes.get(key, _NOTHING))) + "\n" for key, record in rows)
    parts: dict[str, dict[str, Any]] = {
        "answer": {key: episodes.get(key, _NOTHING).answer for key, _ in rows},
        "sp": {key: _sentences(record, episodes.get(key, _NOTHING)) for key, record in rows},
    }
    if form == "2wiki":
        parts["evidence"] = {key: list(_triples(episodes.get(key, _NOTHING))) for key, _ in rows}
    return json.dumps(parts) + "\n"


def _sources(episode: Episode) -> Iterator[tuple[Passage, str]]:
    return ((passage, step.answer) for step in episode.steps if (passage := source_of(step)))


def _musique(key: str, record: Record, episode: Episode) -> dict[str, Any]:
    """Return MuSiQue's entry, which can name only the question's own paragraphs as supports."""
    used = {(passage.title, passage.text) for passage, _ in _sources(episode)}
    own = musique.paragraphs(record.children(record.first("paragraphs", "contexts")))
    supports = [int(idx) for idx, p in own if (p.title, p.text) in used and idx.isdecimal()]
    return {
        "id": key,
        "predicted_answer": episode.answer,
        "predicted_support_idxs": supports,
        "predicted_answerable": True,
    }


def _sentences(record: Record, episode: Episode) -> list[tuple[str, int]]:
    """Return, from each step's passage, the first sentence that mentions the step's answer, or else the first."""
    labels = record if hotpotqa.recognises(record) else flashrag.metadata(record)
    context = {passage.title: sentences for passage, sentences in hotpotqa.context(labels)}
    found = []
    for passage, answer in _sources(episode):
        holding = (i for i, text in enumerate(context.get(passage.title, ())) if mentions(Passage.of("", text), answer))
        found.append((passage.title, next(holding, 0)))
    return list(dict.fromkeys(found))


def _triples(episode: Episode) -> Iterator[tuple[str, str, str]]:
    """Yield a triple for each step that is worded as the steps of gold plans are."""
    return ((*asked, step.answer) for step in episode.steps if (asked := relation_asked(step.text)))
