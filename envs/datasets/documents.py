"""A folder of text and Markdown files, cut into passages."""

import re
from collections.abc import Iterator
from pathlib import Path

from apex.core import Passage
from apex.core.errors import require
from apex.core.hashing import digest
from apex.core.progress import counted
from apex.io.reading import read_text
from apex.io.storage import file_sha256
from envs.datasets.sources import DOCUMENT_SUFFIXES, visible_files

_FRONT_MATTER = re.compile(r"\A---\n\w[^\n]*:(?s:.*?)\n---\n")
_HEADING = re.compile(r"\s*#{1,6} +(.+)")
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[。！？])|\n\s*\n")
_LONGEST_WORD = 12
"""The most characters per word, on average. It bounds the passages of scripts that have no spaces."""


class Documents:
    """The passages of the documents in a folder and its subfolders. Hidden ones are skipped."""

    def __init__(self, folder: Path, words: int, encoding: str | None = None) -> None:
        self._folder, self._words, self._encoding = folder, words, encoding
        visible = visible_files(folder)
        self._files = [path for path in visible if path.suffix.lower() in DOCUMENT_SUFFIXES]
        counts = [len(list(self._cut(path))) for path in counted(self._files, f"checking {folder}", len(self._files))]
        self._count = sum(counts)
        require(
            self._count, f"{folder}: holds no text in a .txt or .md file; give a corpus file, or a folder with some"
        )
        unread = {
            "are not .txt or .md": [path for path in visible if path.suffix.lower() not in DOCUMENT_SUFFIXES],
            "are empty": [path for path, count in zip(self._files, counts, strict=True) if not count],
        }
        self.warnings = tuple(f"{len(p)} files {why}, and are left out, as {p[0]}" for why, p in unread.items() if p)
        self.sha256 = digest([words, [(str(p.relative_to(folder)), file_sha256(p)) for p in self._files]], 64)

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Passage]:
        return (passage for path in self._files for passage in self._cut(path))

    def _cut(self, path: Path) -> Iterator[Passage]:
        """Yield a file's passages. Their title is a heading that opens the file, or else the file's name."""
        text = _FRONT_MATTER.sub("", read_text(path, self._encoding))
        heading = _HEADING.match(text)
        title, body = (
            (re.sub(" #+$", "", heading[1].strip()), text[heading.end() :])
            if heading
            else (path.stem.replace("_", " "), text)
        )
        for number, chunk in enumerate(chunks(body, self._words), 1):
            yield Passage(f"{path.relative_to(self._folder).as_posix()}#{number}", title, chunk)


def chunks(text: str, words: int) -> Iterator[str]:
    """Yield chunks of at most `words` words, each of as many whole sentences as fit. A longer sentence is cut."""
    limit, held, size = words * _LONGEST_WORD, list[str](), 0
    for sentence in _SENTENCE_END.split(text):
        parts = [word[i : i + limit] for word in sentence.split() for i in range(0, len(word), limit)]
        for position, part in enumerate(parts):
            coming = parts if not position else [part]
            if held and (len(held) + len(coming) > words or size + sum(map(len, coming)) > limit):
                yield " ".join(held)
                held, size = [], 0
            held.append(part)
            size += len(part)
    if held:
        yield " ".join(held)
