"""Lucene's BM25, through pyserini."""

import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Sequence
from functools import cache
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import Any

import regex

from apex.core import Corpus, Hit, InputError, Passage
from apex.core.errors import require
from apex.core.progress import counted
from envs.retrieval.analysis import ANALYZER, ANALYZERS, analyzer_of, stop_words_in_names
from envs.retrieval.bm25s_import import STOPWORDS_EN
from envs.retrieval.documents import as_passage
from envs.retrieval.header import opening, write_header

_JAVA = 21
_STOPWORDS = frozenset(STOPWORDS_EN)
"""The words that Anserini's English analyzer drops."""
_LONGEST_QUERY = 1000
"""In characters, and again in words. Lucene fails a query of over 1,024 terms."""
_EUROPEAN = r"\p{Latin}\p{Greek}\p{Cyrillic}"
_OTHER_SCRIPTS = regex.compile(
    rf"[[\p{{L}}\p{{Nd}}]--[{_EUROPEAN}\p{{Common}}]][[\p{{L}}\p{{M}}\p{{Nd}}\p{{Cf}}]--[{_EUROPEAN}0-9]]*", regex.V1
)


class Pyserini:
    """A `Retriever` that builds a Lucene index, or opens one that was built elsewhere."""

    def __init__(self, lucene: str | None = None, k1: float = 0.9, b: float = 0.4, title_weight: int = 1) -> None:
        """`lucene` is the folder of a Lucene index that stores its documents."""
        require(title_weight >= 0, "title_weight must be 0 or more")
        require(k1 >= 0 and 0 <= b <= 1, "k1 must be 0 or more, and b from 0 to 1")
        self._given = Path(lucene).expanduser() if lucene else None
        self._k1, self._b, self._title_weight = k1, b, title_weight
        self.own_passages = bool(lucene)

    def check(self) -> None:
        _find_java()
        there = self._given is None or any(self._given.glob("segments_*"))
        require(
            there, f"retriever.lucene: {self._given} is not a Lucene index; give the folder with its segments_N file"
        )

    def build(self, corpus: Corpus, folder: Path) -> None:
        """Index the corpus. A document's id is its position there, so no text is stored a second time."""
        if self._given:
            return
        indexer = _java("io.anserini.index.SimpleIndexer")(str(folder / "lucene"), False, 1)
        passages = counted(corpus, "indexing", len(corpus))
        texts = (
            f"{_for_lucene(p.title, ANALYZER, is_title=True)}\n" * self._title_weight + _for_lucene(p.text, ANALYZER)
            for p in passages
        )
        documents = (json.dumps({"id": str(position), "contents": text + " ."}) for position, text in enumerate(texts))
        try:
            while batch := list(islice(documents, 1000)):
                if indexer.addRawDocuments(batch) != len(batch):
                    raise RuntimeError(f"{folder}: Lucene did not take every passage; is the disk full?")
        finally:
            indexer.close(False)
        write_header(folder, "pyserini", corpus, {"title_weight": self._title_weight}, analyzer=ANALYZER)

    def open(self, corpus: Corpus, folder: Path) -> None:
        self._corpus, self._analyzer = corpus, 1
        if self._given:
            self.check()
            self._open(self._given)
            return
        with opening(folder, "pyserini", corpus, {"title_weight": self._title_weight}) as header:
            self._analyzer = analyzer_of(header, folder)
            self._open(folder / "lucene")

    def search(self, queries: Sequence[str], k: int) -> list[list[Hit]]:
        found = [self._searcher.search(self._query(query), k) if k > 0 else () for query in queries]
        return [[Hit(self._passage(hit), hit.score) for hit in hits] for hits in found]

    def _query(self, query: str) -> str:
        text = _for_lucene(query[:_LONGEST_QUERY], self._analyzer)
        past = next(islice(re.finditer(r"\w+", text), _LONGEST_QUERY, None), None)
        return text[: past.start()] if past else text

    def _open(self, path: Path) -> None:
        searcher = _java("io.anserini.search.SimpleSearcher")
        try:
            self._searcher = searcher(str(path))
        except sys.modules["jnius"].JavaException as error:
            raise InputError(f"{path}: Lucene cannot open it ({str(error)[:160]}); build it again") from None
        self._searcher.set_bm25(self._k1, self._b)

    def _passage(self, hit: Any) -> Passage:
        if not self._given:
            return self._corpus[int(hit.docid)]
        raw, place = hit.lucene_document.get("raw"), f"{self._given} (document {hit.docid})"
        if text := raw or hit.lucene_document.get("contents"):
            fields = json.loads(text) if raw and raw.lstrip().startswith("{") else {"contents": text}
            return as_passage(fields | {"id": hit.docid}, place, self._corpus)
        known = self._corpus.sharing("id", Passage(hit.docid, "", ""))
        require(
            known, f"{place}: the index stores no text; give its passages as data.corpus, or build it with --storeRaw"
        )
        return known[0]


def _for_lucene(text: str, analyzer: int, is_title: bool = False) -> str:
    """Encode the words of other scripts, and stop words in names, as digits, which Anserini's analyzer keeps whole."""

    def encoded(run: Any) -> str:
        found = ANALYZERS[analyzer](run[0])
        return "".join(f" {word} " if word.isascii() else _as_digits(word) for word in found)

    names = "".join(map(_as_digits, stop_words_in_names(text, _STOPWORDS, analyzer, is_title)))
    return (text if analyzer == 1 or text.isascii() else _OTHER_SCRIPTS.sub(encoded, text)) + names


def _as_digits(word: str) -> str:
    return f" u{int.from_bytes(word.encode())} "


@cache
def _find_java() -> None:
    require(find_spec("pyserini"), "retriever=pyserini needs its extra; run pip install 'apex-searcher[pyserini]'")
    home = os.environ.get("JAVA_HOME")
    java = shutil.which("java", path=str(Path(home, "bin")) if home else None)
    said = subprocess.run([java, "-version"], capture_output=True, text=True).stderr if java else ""
    version = int(found[1]) if (found := re.search(r'version "(\d+)', said)) else 0
    require(
        java and version >= _JAVA,
        f"retriever=pyserini needs Java {_JAVA}, and finds {version or 'none'}; install it, and set JAVA_HOME",
    )
    os.environ["JAVA_HOME"] = str(Path(java or "").resolve().parents[1])


def _java(name: str) -> Any:
    """Return a Java class. The JVM starts on first use, in the process that uses it, as it hangs after a fork."""
    _find_java()
    if "jnius" not in sys.modules:
        import jnius_config

        jnius_config.add_options("-Xrs")  # Or the JVM would take Ctrl-C for itself.
    # pyserini's own searcher classes want an OpenAI key when they are imported. Anserini's do not.
    from pyserini.pyclass import autoclass

    quiet = autoclass("org.apache.logging.log4j.Level").ERROR
    autoclass("org.apache.logging.log4j.core.config.Configurator").setAllLevels("", quiet)
    return autoclass(name)
