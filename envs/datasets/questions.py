"""One file of questions, whatever its layout."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from apex.core import DataFile, Example, InputError
from apex.core.errors import require
from apex.core.hashing import file_sha256
from apex.core.progress import counted
from apex.core.reading import Record, read_records
from apex.core.scoring import normalize
from envs.datasets import hub
from envs.datasets.layouts import LAYOUTS, Layout, common, table
from envs.datasets.mapping import FieldMap
from envs.datasets.passages import PASSAGE_COLUMNS, is_passage

COLUMNS = frozenset({*common.IDS, *common.QUESTIONS, *common.ANSWERS, *PASSAGE_COLUMNS, "prompt", "reward_model"})


def question_map(fields: Mapping[str, str] | None) -> FieldMap | None:
    return FieldMap(fields, "fields", table.FIELDS, "question") if fields else None


def read_questions(source: str, fields: Mapping[str, str] | None = None) -> DataFile:
    """`source` is a path or a hub address. `fields` maps the records that have its question."""
    mapping = question_map(fields)
    records = _records(source, mapping)
    found = _read(records, source, mapping)
    return replace(found, sha256=records.sha256 if isinstance(records, hub.HubSplit) else file_sha256(Path(source)))


def rows_by_id(source: str, fields: Mapping[str, str] | None = None) -> Iterator[tuple[str, Record]]:
    """Every record as it stands in the file, with the id that its question gets."""
    mapping = question_map(fields)
    for number, record in enumerate(_records(source, mapping), 1):
        example = _layout(record, mapping).parse(record, str(number))
        yield example.id if example else common.identifier(record, str(number)), record


def _records(source: str, mapping: FieldMap | None) -> Iterable[Record]:
    if source.startswith(hub.PREFIX):
        return hub.HubSplit(source)
    return read_records(Path(source), COLUMNS | (mapping.columns if mapping else set()))


def _read(records: Iterable[Record], source: str, mapping: FieldMap | None) -> DataFile:
    examples: dict[str, tuple[Example, str]] = {}
    layouts, left_out = Counter[str](), list[str]()
    for number, record in enumerate(counted(records, f"reading {source}"), 1):
        layout = _layout(record, mapping)
        layouts[layout.name] += 1
        if (example := layout.parse(record, str(number))) is None:
            left_out.append(record.place)
            continue
        _, first = examples.setdefault(example.id, entry := (example, record.place))
        distinct = examples[example.id] is entry
        require(distinct, f"{record.place}: the id {example.id!r} is also at {first}; make the ids distinct")
    require(
        examples, f"{source}:1: holds no {'answerable ' if left_out else ''}question; give a file with at least one"
    )
    if mapping and "mapped" in layouts:
        mapping.check_used(source)
    unanswered = [place for example, place in examples.values() if not example.answers]
    if 0 < len(unanswered) < len(examples):
        raise InputError(f"{unanswered[0]}: `answer` is missing or empty; fill it in or remove the row")
    found = tuple(example for example, _ in examples.values())
    passages = tuple({passage.id: passage for example in found for passage in example.passages}.values())
    warnings = tuple(_warnings(list(examples.values()), left_out))
    if mapping and "mapped" not in layouts:
        warnings += ("no record has the path of fields.question, so the mapping is not used on it",)
    return DataFile(source, layouts.most_common(1)[0][0], "", found, passages, warnings)


def _layout(record: Record, mapping: FieldMap | None) -> Layout:
    if mapping and mapping.fits(record):
        return Layout("mapped", mapping.fits, lambda row, number: table.parse(mapping.apply(row), number))
    if layout := next((layout for layout in LAYOUTS if layout.recognises(record)), None):
        return layout
    require(not is_passage(record), f"{record.place}: holds passages, not questions; give it as data.corpus")
    raise InputError(
        f"{record.place}: has no `question`, only {', '.join(name[:30] for name in list(record.fields)[:8])}; call two "
        "fields `question` and `answer`, or give their paths as data.fields.question=PATH data.fields.answer=PATH"
    )


def _warnings(placed: list[tuple[Example, str]], left_out: list[str]) -> Iterator[str]:
    if left_out:
        yield f"{len(left_out)} questions are marked unanswerable, and are left out; the first is at {left_out[0]}"
    firsts: dict[str, Example] = {}
    if repeats := [place for e, place in placed if firsts.setdefault(normalize(e.question), e) is not e]:
        yield f"duplicate questions: {len(repeats)}, which are kept; the first is at {repeats[0]}"
    if loose := sum(bool(e.plan and e.plan.loose_references) for e, _ in placed):
        yield f"{loose} gold plans have a #number that is not an earlier step; it is read as text"
    if not placed[0][0].answers:
        yield "it has no answers, so predictions are written and not scored"
