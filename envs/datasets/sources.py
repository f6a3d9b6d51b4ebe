"""The files behind one source of data, which is a file, a folder or a glob."""

import glob
import re
from collections.abc import Iterator, Set
from pathlib import Path

from apex.core.errors import require
from apex.core.hashing import digest
from apex.io.reading import Record, read_records
from apex.io.storage import file_sha256

DOCUMENT_SUFFIXES = (".txt", ".md", ".markdown")
_DATA_SUFFIXES = (".json", ".jsonl", ".ndjson", ".parquet", ".csv", ".tsv", ".xlsx")
_ABOUT_THE_DATA = re.compile(r"(?i)(readme|licen[cs]e|dataset_infos?)(\.|$)|~\$")
"""Matches the names of notes that come with a data set, and of the lock file that Excel keeps beside a workbook."""
_WILDCARD = re.compile(r"[*?]|\[[^\]]+\]")


class DataFiles:
    """The data files of one source, in natural order: 2.json comes before 10.json."""

    def __init__(self, source: str) -> None:
        path = Path(source)
        if path.is_dir():
            found = _with_suffix(path, _DATA_SUFFIXES) or _with_suffix(path, (".txt",))
            require(found, f"{source}: holds no data file ({', '.join(_DATA_SUFFIXES)}); give a file, or their folder")
        elif _is_glob(source):
            matches = map(Path, glob.glob(source, recursive=True))
            found = [match for match in matches if match.is_file() and not _ABOUT_THE_DATA.match(match.name)]
            require(found, f"{source}: no file matches; check the path")
        else:
            found = [path]
        self.paths = sorted(found, key=lambda p: (re.sub(r"\d+", lambda n: n[0].zfill(20), p.as_posix()), p))

    def records(self, columns: Set[str], encoding: str | None) -> Iterator[Record]:
        """Yield the records of each file in turn."""
        return (record for path in self.paths for record in read_records(path, columns, encoding))

    @property
    def sha256(self) -> str:
        """Return the hash of the one file, or else a hash of all the files' hashes."""
        hashes = list(map(file_sha256, self.paths))
        return hashes[0] if len(hashes) == 1 else digest(hashes, 64)


def holds_documents(path: Path) -> bool:
    """Whether this is a folder of prose. One whose only prose is a README or a licence holds data files."""
    return path.is_dir() and bool(_with_suffix(path, DOCUMENT_SUFFIXES) or not _with_suffix(path, _DATA_SUFFIXES))


def visible_files(folder: Path) -> list[Path]:
    """List the files in the folder and its subfolders that are not hidden."""
    return [p for p in sorted(folder.rglob("*")) if p.is_file() and "/." not in f"/{p.relative_to(folder)}"]


def without_wildcards(source: str) -> str:
    """Return a path that can name the source: `dev/*.json` gives `dev`, and `a/dev-*.json.gz` gives `a/dev.json`."""
    if _is_glob(source):
        parts = [re.sub(r"[-_]+(?=\.|$)", "", _WILDCARD.sub("", part)) for part in Path(source).absolute().parts]
        source = str(Path(*(part for part in parts if not part.startswith("."))))
    return source.removesuffix(".gz")


def _is_glob(source: str) -> bool:
    return bool(_WILDCARD.search(source)) and not Path(source).exists()


def _with_suffix(folder: Path, suffixes: tuple[str, ...]) -> list[Path]:
    named = (path for path in visible_files(folder) if path.name.lower().removesuffix(".gz").endswith(suffixes))
    return [path for path in named if not _ABOUT_THE_DATA.match(path.name)]
