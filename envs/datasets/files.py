"""`data=files`: questions from files whose layout is recognised from their content."""

from collections.abc import Sequence
from pathlib import Path

from apex.core import Example, InputError, Source, Splits
from apex.core.errors import require
from apex.core.hashing import file_sha256
from apex.core.records import Record, read_records
from envs.datasets import hotpotqa, musique
from envs.datasets.passages import is_passage, read_passages

_LAYOUTS = (hotpotqa, musique)
Paths = str | Sequence[str] | None


class Files:
    def __init__(self, train: Paths = None, eval: Paths = None, val: Paths = None, corpus: str | None = None) -> None:
        """With no `corpus`, it is pooled from the passages of all the question files."""
        self._paths = {"train": _paths(train), "val": _paths(val), "eval": _paths(eval)}
        self._corpus = Path(corpus).expanduser() if corpus else None

    def load(self) -> Splits:
        files = {path: read_examples(path) for paths in self._paths.values() for path in paths}
        sources = [
            Source(str(path), role, file_sha256(path), len(files[path]))
            for role, paths in self._paths.items()
            for path in paths
        ]
        if self._corpus:
            corpus = read_passages(self._corpus)
            sources.append(Source(str(self._corpus), "corpus", file_sha256(self._corpus), len(corpus)))
        else:
            corpus = list({p.id: p for examples in files.values() for e in examples for p in e.passages}.values())
        loose = {p: sum(bool(e.plan and e.plan.loose_references) for e in examples) for p, examples in files.items()}
        return Splits(
            train=tuple(example for path in self._paths["train"] for example in files[path]),
            val=tuple(example for path in self._paths["val"] for example in files[path]),
            evals={name: tuple(files[path]) for name, path in _set_names(self._paths["eval"]).items()},
            corpus=tuple(corpus),
            pooled=self._corpus is None,
            sources=tuple(sources),
            warnings=tuple(
                f"{path}: {count} gold plans have a #number that is not an earlier step; it is read as text"
                for path, count in loose.items()
                if count
            ),
        )


def read_examples(path: Path) -> list[Example]:
    examples, places = [], dict[str, str]()
    for record in read_records(path):
        example = _parse(record)
        first = places.get(example.id)
        require(first is None, f"{record.place}: the id {example.id!r} is also at {first}; make the ids distinct")
        places[example.id] = record.place
        examples.append(example)
    require(examples, f"{path}:1: holds no question; give a file with at least one")
    return examples


def _parse(record: Record) -> Example:
    for layout in _LAYOUTS:
        if layout.recognises(record):
            example: Example = layout.parse(record)
            return example
    require(not is_passage(record), f"{record.place}: holds passages, not questions; give it as data.corpus")
    raise InputError(
        f"{record.place}: a question needs `id`, `question` and `answer`, as in MuSiQue or HotpotQA; this record has "
        + (", ".join(list(record.fields)[:8]) or "no field")
    )


def _paths(given: Paths) -> list[Path]:
    return list(dict.fromkeys(Path(name).expanduser() for name in ([given] if isinstance(given, str) else given or ())))


def _set_names(paths: Sequence[Path]) -> dict[str, Path]:
    """A lone set is `eval`. Several are named after their files and, where those clash, their folders too."""
    if len(paths) == 1:
        return {"eval": paths[0]}
    stems = [path.stem for path in paths]
    names = {p.stem if stems.count(p.stem) == 1 else f"{p.absolute().parent.name}_{p.stem}": p for p in paths}
    require(len(names) == len(paths), "data.eval: two files have the same name and folder name; rename one")
    return names
