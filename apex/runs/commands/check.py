"""`apex check`: what data files hold, and what a run could make of them."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, combinations
from pathlib import Path
from typing import Any

import yaml

from apex.config.compose import CONF_FOLDERS, compose
from apex.config.overrides import reading_files
from apex.config.plugins import resolve
from apex.core import DataFile, Example, Need
from apex.core.corpus import ExtendedPassages
from apex.core.errors import require
from apex.core.evidence import EvidenceFinder
from apex.core.groups import step_keys
from apex.runs.data import file_reader, missing_passages


def check(
    sources: Sequence[str], corpus: str | None = None, overrides: Sequence[str] = (), config_dir: Path | None = None
) -> dict[str, Any]:
    """Describe the files, or else those that `data` names. A corpus among them counts as `corpus` does."""
    values = compose(reading_files(overrides), config_dir)
    reader = file_reader(values)
    if not sources:
        reader.load()  # It refuses what `apex train` would.
    named = list(dict.fromkeys(sources)) or sum(reader.paths.values(), [])
    corpus = corpus or reader.corpus
    files: list[DataFile] = [file for file in map(reader.read, named) if file.examples or file.path != corpus]
    files += [reader.read_corpus(corpus)] if corpus else []
    require(files, "give the files to check, as `apex check FILE...`")
    questions = [file for file in files if file.examples]
    given = [file.passages for file in files if not file.examples]
    own = [passage for file in questions for passage in file.passages] if reader.pool or not given else []
    pooled = ExtendedPassages(given[0] if given else (), chain(*given[1:], own)) if own or len(given) != 1 else given[0]
    finder = EvidenceFinder(pooled, [e for file in questions for e in file.examples], pooled=not given)
    needs = _needs_of_terms(values["reward"])
    entries = {id(file): _entry(file, finder, needs) for file in files}
    overlaps = list(_overlaps(questions))
    for file, other, shared in overlaps:
        note = f"{shared} of {len(file.examples)} questions overlap {other.path}, in wording or in a step"
        entries[id(file)]["warnings"].append(note)
    pairs = [{"path": file.path, "with": other.path, "questions": shared} for file, other, shared in overlaps]
    return {"files": list(entries.values()), "overlap": pairs}


def _entry(file: DataFile, finder: EvidenceFinder, needs: Mapping[str, frozenset[Need]]) -> dict[str, Any]:
    examples = list(map(finder.locate, file.examples))
    missing = list(dict.fromkeys(gold for e in examples for gold in e.supports if not finder.find(gold)))
    warnings = list(file.warnings)
    if missing:
        warnings.append(missing_passages(missing))
    if lacking := sum(not example.has_evidence for example in examples):
        warnings.append(f"{lacking} of {len(examples)} questions have no evidence in the corpus")
    return {
        "path": file.path,
        "layout": file.layout,
        "questions": len(examples),
        "with_plan": sum(example.plan is not None for example in examples),
        "passages": len(file.passages),
        "warnings": warnings,
        "model_labelled": sum(example.model_labelled for example in examples),
        "with_evidence": len(examples) - lacking,
        "missing_passages": len(missing),
        "hops": {str(hops): n for hops, n in sorted(Counter(len(e.plan) for e in examples if e.plan).items())},
        "kinds": dict(Counter(example.kind for example in examples if example.kind).most_common()),
        "reward_terms": {name: sum(e.meets(need) for e in examples) for name, need in needs.items() if examples},
        "first": _shown(examples[0]) if examples else None,
    }


def _shown(example: Example) -> dict[str, Any]:
    plan = list(example.plan.steps) if example.plan else []
    return {"id": example.id, "question": example.question, "answers": list(example.answers), "plan": plan}


def _overlaps(files: Sequence[DataFile]) -> Iterator[tuple[DataFile, DataFile, int]]:
    """Yield each file with an earlier one that it overlaps, and how many of its questions do."""
    keys = [list(map(step_keys, file.examples)) for file in files] if files[1:] else []
    for (earlier, theirs), (file, ours) in combinations(zip(files, keys, strict=False), 2):
        known = set[str]().union(*theirs)
        if shared := sum(not known.isdisjoint(own) for own in ours):
            yield file, earlier, shared


def _needs_of_terms(chosen: Mapping[str, Any]) -> dict[str, frozenset[Need]]:
    """Return what each term of the built-in and the chosen rewards needs. Classes say so, and no model loads."""
    schemes = [
        yaml.safe_load(path.read_text(encoding="utf-8"))
        for conf in CONF_FOLDERS
        for path in sorted(conf.glob("reward/*.yaml"))
    ]
    nodes = {name: entry.get("term") for s in (*schemes, chosen) for name, entry in (s.get("terms") or {}).items()}
    needs = {name: getattr(resolve(node["_target_"]), "needs", None) for name, node in nodes.items() if node}
    return {name: frozenset(need) for name, need in needs.items() if need and isinstance(need, frozenset | set)}
