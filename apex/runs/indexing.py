"""Building an index, in a run or in a folder of its own, and opening either."""

import logging
from collections.abc import Sequence
from pathlib import Path

from apex.config.compose import Values, compose, differences, flatten
from apex.config.overrides import key_of, reading_files
from apex.config.redaction import redacted
from apex.config.targets import factory
from apex.config.trust import TRUST, amend_stored
from apex.core import Corpus, DataFile, Retriever
from apex.core.errors import require
from apex.core.hashing import digest
from apex.core.protocols import run_check
from apex.io.corpus import StoredCorpus
from apex.io.storage import check_arrays, explaining_a_full_disk, is_record, link, read_versioned, remove, write_json
from apex.runs.data import file_reader
from apex.runs.folder import RunFolder, claimed

log = logging.getLogger(__name__)
FORMAT = 1
_RECORD = "retriever.json"


def build_index(retriever: Retriever, corpus: Corpus, path: Path, key: str) -> None:
    """Build an index at `path`. The retriever gets back what an interrupted build with the same `key` left."""
    working = path.with_name(f".{path.name}.{key}.building")
    for stale in set(path.parent.glob(f".{path.name}.*.building")) - {working}:
        remove(stale)
    working.mkdir(exist_ok=True)
    retriever.build(corpus, working)
    check_arrays(working)
    remove(path)
    working.rename(path)


def make_index(source: str, overrides: Sequence[str], config_dir: Path | None = None) -> Path:
    """Write a folder with `corpus/` and `index/`, as a run has them, and return it. The same call resumes."""
    _only(overrides, ("out", "retriever", "data"), "apex index")
    values = compose(reading_files(overrides), config_dir)
    require(values["out"], "give the index a folder, as out=DIR")
    out, retriever = Path(values["out"]).expanduser().absolute(), factory("retriever", values["retriever"])()
    run_check(retriever)
    found: DataFile = file_reader(values).read_corpus(source)
    encoding = values["data"].get("encoding")
    read = digest([found.sha256, values["data"].get("corpus_fields"), *([encoding] if encoding else [])], 64)
    record = {"format": FORMAT, "retriever": redacted(values["retriever"]), "source": read}
    with explaining_a_full_disk(out), claimed(out, is_record(out / _RECORD, "retriever", "source"), "an index"):
        if (out / _RECORD).is_file():
            _check_same(out, read_versioned(out / _RECORD, FORMAT), record)
        write_json(out / _RECORD, record)
        for warning in found.warnings:
            log.warning("%s: %s", source, warning)
        if isinstance(found.passages, StoredCorpus) and not (out / "corpus").is_dir():
            link(found.passages.folder, out / "corpus", copy=False)
        corpus = (
            StoredCorpus(out / "corpus")
            if (out / "corpus").is_dir()
            else StoredCorpus.write(found.passages, out / "corpus")
        )
        if not (out / "index").is_dir():
            build_index(retriever, corpus, out / "index", "own")
        retriever.open(corpus, out / "index")
        log.info("%d passages are indexed", len(corpus))
    return out


def open_index(folder: Path, overrides: Sequence[str] = (), config_dir: Path | None = None) -> Retriever:
    """Open the retriever of an `apex index` or of a run."""
    _only(overrides, ("retriever", TRUST), "apex serve")
    run = RunFolder(folder)
    require(run.index.is_dir(), f"{run.path}: holds no finished index; give the `out` of an `apex index` or of a run")
    stored = run.config() if run.exists else read_versioned(run.path / _RECORD, FORMAT)
    values = amend_stored({"retriever": stored.get("retriever")}, run.path, overrides, config_dir)
    retriever: Retriever = factory("retriever", values["retriever"] or {})()
    run_check(retriever)
    retriever.open(StoredCorpus(run.corpus), run.index)
    return retriever


def _only(overrides: Sequence[str], allowed: Sequence[str], command: str) -> None:
    for key in map(key_of, overrides):
        taken = f"{key}.".startswith(tuple(f"{name}." for name in allowed))
        require(taken, f"{key} has no effect on `{command}`, which takes {', '.join(allowed)}; leave it out")


def _check_same(out: Path, old: Values, new: Values) -> None:
    if (out / "corpus").is_dir():
        require(old.get("source") == new["source"], f"out={out} holds an index of another corpus; give another out")
    if (out / "index").is_dir() or any(path.is_file() for path in out.glob(".index.*.building/**/*")):
        before, after = (
            {k: v for k, v in flatten(r.get("retriever"), "retriever.") if ".device" not in k and v is not None}
            for r in (old, new)
        )
        changed = differences(before, after)
        require(
            not changed, f"out={out} holds another index, whole or begun: {changed}; undo that, or give another out"
        )
