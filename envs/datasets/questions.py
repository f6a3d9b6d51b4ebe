"""Reading and checking one source of questions, whatever its layout."""

import heapq
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import count
from operator import itemgetter

from apex.core import DataFile, Example, InputError
from apex.core.data import MAX_ANSWER, MAX_QUESTION
from apex.core.errors import require
from apex.core.hashing import hash64
from apex.core.progress import counted
from apex.core.scoring import is_non_latin, normalize
from apex.io.reading import ID_COLUMNS, Record
from envs.datasets import hub
from envs.datasets.layouts import LAYOUTS, Layout, common, squad, table
from envs.datasets.mapping import FieldMap
from envs.datasets.passages import PASSAGE_COLUMNS, is_passage
from envs.datasets.sources import DataFiles
from envs.datasets.unread import UnreadFields

COLUMNS = frozenset({*ID_COLUMNS, *common.QUESTIONS, *common.ANSWERS, *PASSAGE_COLUMNS, "prompt", "reward_model"})
_PLAIN_LAYOUTS = ("table", "mapped", "flashrag")
"""The layouts in which people write data of their own, with any further fields."""
_OFFICIAL_LAYOUTS = ("musique", "ircot", "triviaqa", "kilt")
"""The layouts that keep MuSiQue's rule in any script, as those with HotpotQA's rule keep theirs."""


def question_map(fields: Mapping[str, str] | None) -> FieldMap | None:
    """Return the checked mapping for `fields`, or None if there is none."""
    return FieldMap(fields, "fields", table.FIELDS, "question") if fields else None


def read_questions(
    source: str, fields: Mapping[str, str] | None = None, encoding: str | None = None, most: int | None = None
) -> DataFile:
    """Read a file, a folder, a glob or a hub address. `fields` applies to the records that have its question's path."""
    mapping, origin = question_map(fields), _origin(source)
    found = parse_questions(_records(origin, mapping, encoding), source, mapping, most)
    return replace(found, sha256=origin.sha256)


def rows_by_id(source: str, fields: Mapping[str, str] | None, encoding: str | None) -> Iterator[tuple[str, Record]]:
    """Yield every record as it stands in the file, with the id that its question gets."""
    mapping = question_map(fields)
    for number, record in enumerate(_records(_origin(source), mapping, encoding), 1):
        example = _layout(record, mapping).parse(record, str(number))
        yield example.id if example else common.identifier(record, str(number)), record


def _origin(source: str) -> hub.HubSplit | DataFiles:
    return hub.HubSplit(source) if source.startswith(hub.PREFIX) else DataFiles(source)


def _records(origin: hub.HubSplit | DataFiles, mapping: FieldMap | None, encoding: str | None) -> Iterator[Record]:
    """Yield a record for each question."""
    columns = COLUMNS | (mapping.columns if mapping else set())
    for record in origin if isinstance(origin, hub.HubSplit) else origin.records(columns, encoding):
        if squad.is_article(record) and not (mapping and mapping.fits(record)):
            yield from squad.questions(record)
        else:
            yield record


def parse_questions(
    records: Iterable[Record], source: str, mapping: FieldMap | None = None, most: int | None = None
) -> DataFile:
    """Return the checked questions of a source's records, or of a sample of `most` that is the same in every run."""
    numbered: Iterable[tuple[int, Record]] = enumerate(counted(records, f"reading {source}"), 1)
    numbered, warnings = _sample(numbered, most) if most else (numbered, [])
    unread = UnreadFields(mapping.columns if mapping else set())
    examples: dict[str, Example] = {}
    layouts, left_out, repeated = Counter[str](), list[str](), 0
    unanswered: Record | None = None
    for number, record in numbered:
        layout = _layout(record, mapping)
        layouts[layout.name] += 1
        try:
            parse = partial(unread.parse, layout.parse) if layout.name in _PLAIN_LAYOUTS else layout.parse
            example = parse(record, str(number))
        except RecursionError as error:
            raise InputError(f"{record.place}: a record is nested too deeply; flatten it") from error
        if example is None:
            left_out.append(record.place)
        elif example.id in examples:
            earlier = examples[example.id]
            again = layout.repeats and earlier.question == example.question
            require(again, f"{record.place}: the id {example.id!r} is also at {earlier.place}; make the ids distinct")
            repeated += 1
        else:
            _check_lengths(example, record.place)
            examples[example.id] = replace(example, place=record.place, scoring=_rule(example, record, layout))
            unanswered = unanswered or (None if example.answers else record)
    require(
        examples, f"{source}:1: holds no {'answerable ' if left_out else ''}question; give a file with at least one"
    )
    found = tuple(examples.values())
    if unanswered and any(example.answers for example in found):
        raise InputError(f"{unanswered.place}: `answer` is missing or empty; fill it in or remove the row")
    if mapping and "mapped" in layouts and not (unanswered and mapping.finds_no_answers(unanswered)):
        mapping.check_used(source)
    passages = tuple({passage.id: passage for example in found for passage in example.passages}.values())
    warnings += [*_warnings(found, left_out), *unread.warnings()]
    if repeated:
        warnings.append(f"{repeated} rows repeat an earlier question and its id, which is kept once")
    if unanswered:
        warnings.append(
            f"it has no answers, so predictions are written and not scored; its fields are {_names(unanswered)}"
        )
    if mapping and "mapped" not in layouts:
        warnings.append("no record has the path of fields.question, so the mapping is not used on it")
    return DataFile(source, layouts.most_common(1)[0][0], "", found, passages, tuple(warnings))


def _sample(numbered: Iterable[tuple[int, Record]], most: int) -> tuple[list[tuple[int, Record]], list[str]]:
    """Return at most `most` of the records in their own order, with a warning if any is left out."""
    total = count()
    kept = heapq.nsmallest(most, zip(numbered, total, strict=False), key=lambda pair: hash64(str(pair[1])))
    size = next(total)
    warning = f"a sample of {most} of its {size} questions is used, as data.max_train or data.max_eval says"
    return sorted((pair for pair, _ in kept), key=itemgetter(0)), [warning] if size > most else []


def _rule(example: Example, record: Record, layout: Layout) -> str:
    """Return the rule that the record or its data set names, or else the one that suits its script."""
    if example.scoring != "musique" or layout.name in _OFFICIAL_LAYOUTS or "scoring" in record:
        return example.scoring
    texts = (example.question, *(example.answers[:1] if layout.name in ("table", "mapped") else ()))
    return "multilingual" if any(map(is_non_latin, texts)) else example.scoring


def _check_lengths(example: Example, place: str) -> None:
    """Refuse a text that is too long to be given to a model."""
    texts = {
        "the question": ((example.question,), MAX_QUESTION),
        "an answer": (example.answers, MAX_ANSWER),
        "a step of the plan": (example.plan.steps if example.plan else (), MAX_QUESTION),
        "a step's answer": (tuple(step.answer for step in example.steps), MAX_QUESTION),
    }
    for what, (group, limit) in texts.items():
        if (size := max(map(len, group), default=0)) > limit:
            raise InputError(
                f"{place}: {what} has {size:,} characters, and the limit is {limit:,}; shorten it, or remove the row"
            )


def _names(record: Record) -> str:
    return ", ".join(name[:30] for name in list(record.fields)[:8])


def _layout(record: Record, mapping: FieldMap | None) -> Layout:
    if mapping and mapping.fits(record):
        return Layout("mapped", mapping.fits, lambda row, number: table.parse(_mapped(row, mapping), number))
    if layout := next((layout for layout in LAYOUTS if layout.recognises(record)), None):
        return layout
    require(not is_passage(record), f"{record.place}: holds passages, not questions; give it as data.corpus")
    raise InputError(
        f"{record.place}: has no `question`, only {_names(record)}; call two "
        "fields `question` and `answer`, or give their paths as data.fields.question=PATH data.fields.answer=PATH"
    )


def _mapped(record: Record, mapping: FieldMap) -> Record:
    """Apply the mapping. An answer under one of its usual names needs no path."""
    mapped, key = mapping.apply(record), common.answer_key(record)
    return replace(mapped, fields={"answer": record.fields.get(key), **mapped.fields})


def _warnings(examples: Sequence[Example], left_out: list[str]) -> Iterator[str]:
    if left_out:
        yield f"{len(left_out)} questions are marked unanswerable, and are left out; the first is at {left_out[0]}"
    firsts: dict[str, Example] = {}
    if repeats := [e.place for e in examples if firsts.setdefault(normalize(e.question), e) is not e]:
        yield f"duplicate questions: {len(repeats)}, which are kept; the first is at {repeats[0]}"
    if loose := sum(bool(e.plan and e.plan.loose_references) for e in examples):
        yield f"{loose} gold plans have a #number that is not an earlier step; it is read as text"
