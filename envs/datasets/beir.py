"""BEIR's folders: `corpus.jsonl`, `queries.jsonl`, and in `qrels/` each split's judgements of relevance."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from apex.core import DataFile, Passage
from apex.core.errors import require
from apex.core.hashing import digest
from apex.io.reading import Record, read_records
from apex.io.storage import file_sha256
from envs.datasets.layouts.common import ANSWERS, identifier
from envs.datasets.passages import PassageFile, is_passage
from envs.datasets.questions import COLUMNS, parse_questions
from envs.datasets.sources import DataFiles

_SPLITS = ("test", "dev", "train")
"""A folder stands for the first of these that it has."""


@dataclass(frozen=True)
class Collection:
    """The files of one collection, with the judgements of one split if it has any."""

    corpus: Path
    queries: Path
    qrels: Path | None

    def read(self, source: str, encoding: str | None, most: int | None = None) -> DataFile:
        """Return the queries that have a relevant passage, with those as their evidence, and the whole corpus."""
        relevant = self._relevant(encoding)
        found = parse_questions(self._records(relevant, encoding), source, most=most)
        corpus = PassageFile(str(self.corpus), encoding=encoding)
        wanted = set[str]().union(*relevant.values())
        gold = {passage.id: passage for passage in corpus if passage.id in wanted}
        examples = tuple(
            replace(e, supports=tuple(gold.get(key) or Passage(key, "", "") for key in relevant.get(e.id, ())))
            for e in found.examples
        )
        sha256 = digest([corpus.sha256, *(file_sha256(path) for path in (self.queries, self.qrels) if path)], 64)
        return DataFile(source, "beir", sha256, examples, corpus, (*found.warnings, *corpus.warnings))

    def _relevant(self, encoding: str | None) -> dict[str, list[str]]:
        """Return the ids of each query's relevant passages."""
        relevant = defaultdict(list)
        for row in read_records(self.qrels, {"query_id", "corpus_id", "score"}, encoding) if self.qrels else ():
            try:
                score = float(row.text("score", "1"))
            except ValueError as error:
                raise row.error("score", "must be a number") from error
            if score > 0:
                relevant[row.identifier("query_id")].append(row.identifier("corpus_id"))
        return dict(relevant)

    def _records(self, relevant: dict[str, list[str]], encoding: str | None) -> Iterator[Record]:
        """Yield each judged query as a row of a plain table."""
        unseen = set(relevant)
        for record in read_records(self.queries, COLUMNS, encoding):
            unseen.discard(key := identifier(record, ""))
            if key in relevant or not self.qrels:
                labels = record.child("metadata") if record.item_keys("metadata") else record
                answer = labels.fields.get(labels.first(*ANSWERS))
                yield replace(record, fields={"id": key, "question": record.text("text"), "answer": answer})
        require(not unseen, f"{self.qrels}: {self.queries.name} has no query {min(unseen, default='')!r}; fix the id")


def find_collection(source: str, encoding: str | None) -> Collection | None:
    """Return the collection whose queries or judgements are among the source's files, if there is one."""
    paths = DataFiles(source).paths
    qrels = [path for path in paths if path.absolute().parent.name == "qrels"]
    roots = {path.absolute().parent.parent for path in qrels}
    roots |= {path.absolute().parent for path in paths if _stem(path) == "queries"}
    found = [each for root in sorted(roots) if (each := _in_folder(root, qrels, encoding))]
    require(len(found) < 2, f"{source}: holds {len(found)} of BEIR's collections; give the folder of one")
    return found[0] if found else None


def _in_folder(root: Path, named_qrels: list[Path], encoding: str | None) -> Collection | None:
    files = {_stem(path): path for path in sorted(root.glob("*.*"), reverse=True)}
    if not files.keys() >= {"corpus", "queries"}:
        return None
    first = next(read_records(files["queries"], COLUMNS, encoding), None)
    if first is None or not is_passage(first) or "query" in first:  # BEIR's queries have the fields of passages.
        return None
    splits = {_stem(path): path for path in named_qrels or sorted(root.glob("qrels/[!.]*"))}
    qrels = next((splits[name] for name in (*_SPLITS, *splits) if name in splits), None)
    return Collection(files["corpus"], files["queries"], qrels)


def _stem(path: Path) -> str:
    return path.name.lower().partition(".")[0]
