"""BM25 over titles and texts, by bm25s."""

import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

import bm25s
import numpy as np
import Stemmer
from bm25s.stopwords import STOPWORDS_EN

from apex.core import Corpus, Hit
from apex.core.errors import require
from apex.core.storage import read_versioned, write_json

FORMAT = 1
_WORD = re.compile(r"\w+")
_ACCENTS = re.compile("[\u0300-\u036f]")
_STOPWORDS = frozenset({*STOPWORDS_EN, "s", "who", "what", "which", "when", "where", "did", "does", "do"})


class BM25:
    def __init__(self, k1: float = 1.2, b: float = 0.75, title_weight: int = 1) -> None:
        """A title's words count `title_weight` times."""
        require(title_weight >= 0, "title_weight must be 0 or more")
        require(k1 >= 0 and 0 <= b <= 1, "k1 must be 0 or more, and b from 0 to 1")
        self._k1, self._b, self._title_weight = k1, b, title_weight
        self._stemmer = Stemmer.Stemmer("english")

    def build(self, corpus: Corpus, folder: Path) -> None:
        vocabulary: dict[str, int] = {}
        documents = (self._terms(p.title) * self._title_weight + self._terms(p.text) for p in corpus)
        ids = [[vocabulary.setdefault(term, len(vocabulary)) for term in terms] for terms in documents]
        index = bm25s.BM25(k1=self._k1, b=self._b)
        # bm25s cannot index nothing, so an empty corpus gets one term that no query can hold.
        index.index((ids, vocabulary) if vocabulary else ([[0]], {" ": 0}), show_progress=False)
        index.save(folder, allow_pickle=False, show_progress=False)
        write_json(folder / "index.json", {"format": FORMAT, "kind": "bm25", "corpus": corpus.fingerprint})

    def open(self, corpus: Corpus, folder: Path) -> None:
        header = read_versioned(folder / "index.json", FORMAT)
        require(header["kind"] == "bm25", f"{folder}: is a {header['kind']} index; build a BM25 one")
        require(header["corpus"] == corpus.fingerprint, f"{folder}: is an index of another corpus; build it again")
        self._corpus = corpus
        self._index = bm25s.BM25.load(folder, mmap=True, allow_pickle=False, show_progress=False)

    def search(self, queries: Sequence[str], k: int) -> list[list[Hit]]:
        return [self._top(query, k) for query in queries]

    def _top(self, query: str, k: int) -> list[Hit]:
        """Only passages that share a term with the query. Ties go to the earlier passage."""
        terms = self._index.get_tokens_ids(self._terms(query))
        if not terms or k <= 0:
            return []
        scores = self._index.get_scores_from_ids(terms)
        found = np.flatnonzero(scores > 0)
        if len(found) > k:
            found = found[scores[found] >= np.partition(scores[found], -k)[-k]]
        best = found[np.argsort(-scores[found], kind="stable")[:k]]
        return [Hit(self._corpus[int(position)], float(scores[position])) for position in best]

    def _terms(self, text: str) -> list[str]:
        """Accents are folded, since a small model's vocabulary cannot write them all."""
        plain = _ACCENTS.sub("", unicodedata.normalize("NFKD", text)).casefold().replace("đ", "d")
        stems: list[str] = self._stemmer.stemWords([word for word in _WORD.findall(plain) if word not in _STOPWORDS])
        return stems
