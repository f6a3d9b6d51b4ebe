"""Lexical retrieval with the bm25s library."""

from array import array
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import Stemmer

from apex.core import Corpus, Hit
from apex.core.errors import require
from apex.core.hashing import hash64
from apex.core.progress import counted
from envs.retrieval.analysis import ANALYZER, ANALYZERS, analyzer_of, stop_words_in_names
from envs.retrieval.bm25s_import import STOPWORDS_EN, bm25s
from envs.retrieval.header import opening, write_header

_STOPWORDS = frozenset({*STOPWORDS_EN, "s", "who", "what", "which", "when", "where", "did", "does", "do"})
_SAMPLE_EVERY = 64


class BM25:
    """A `Retriever` that ranks by BM25 over titles and texts. A title's words count `title_weight` times."""

    def __init__(self, k1: float = 1.2, b: float = 0.75, title_weight: int = 1) -> None:
        require(title_weight >= 0, "title_weight must be 0 or more")
        require(k1 >= 0 and 0 <= b <= 1, "k1 must be 0 or more, and b from 0 to 1")
        self._settings = {"k1": k1, "b": b, "title_weight": title_weight}
        self._title_weight, self._stemmer = title_weight, Stemmer.Stemmer("english")

    def build(self, corpus: Corpus, folder: Path) -> None:
        vocabulary: dict[str, int] = {}
        passages, terms_of = counted(corpus, "indexing", len(corpus)), partial(self._terms, analyzer=ANALYZER)
        documents = (terms_of(p.title, is_title=True) * self._title_weight + terms_of(p.text) for p in passages)
        ids = [array("i", [vocabulary.setdefault(term, len(vocabulary)) for term in terms]) for terms in documents]
        # A dictionary of terms would be a copy in every process, so they are found by their sorted hashes.
        hashes = np.array(list(map(hash64, vocabulary)), dtype=np.uint64)
        np.save(folder / "terms.npy", np.stack([np.sort(hashes), hashes.argsort().astype(np.uint64)]))
        index = bm25s.BM25(k1=self._settings["k1"], b=self._settings["b"], csc_backend="scipy")
        # bm25s cannot index nothing, so an empty corpus gets one term that no query can hold.
        index.index((ids, vocabulary) if vocabulary else ([[0]], {" ": 0}), show_progress=False)
        index.save(folder, allow_pickle=False, show_progress=False)
        write_header(folder, "bm25", corpus, self._settings, analyzer=ANALYZER)

    def open(self, corpus: Corpus, folder: Path) -> None:
        with opening(folder, "bm25", corpus, self._settings) as header:
            self._corpus, self._analyzer = corpus, analyzer_of(header, folder)
            self._hashes, self._ids = np.asarray(np.load(folder / "terms.npy", mmap_mode="r"))
            self._index = bm25s.BM25.load(folder, mmap=True, allow_pickle=False, load_vocab=False, show_progress=False)

    def search(self, queries: Sequence[str], k: int) -> list[list[Hit]]:
        return [self._top(query, k) for query in queries]

    def _top(self, query: str, k: int) -> list[Hit]:
        """Return the best `k` of the passages that share a term with the query. Ties go to the earlier passage."""
        if k <= 0 or not len(self._hashes):
            return []
        hashes = np.array(list(map(hash64, self._terms(query, self._analyzer))), dtype=np.uint64)
        places = self._hashes.searchsorted(hashes) % len(self._hashes)
        if not len(terms := self._ids[places[self._hashes[places] == hashes]]):
            return []
        scores = self._index.get_scores_from_ids(terms)
        # The k-th best of a sample is no better than the k-th best of all, and rules out most passages at once.
        sample = np.sort(scores[::_SAMPLE_EVERY])
        found = np.flatnonzero(scores >= sample[-k] if len(sample) >= k and sample[-k] > 0 else scores > 0)
        if len(found) > k:
            found = found[scores[found] >= np.partition(scores[found], -k)[-k]]
        best = found[np.argsort(-scores[found], kind="stable")[:k]]
        return [Hit(self._corpus[int(position)], float(scores[position])) for position in best]

    def _terms(self, text: str, analyzer: int, is_title: bool = False) -> list[str]:
        stems: list[str] = self._stemmer.stemWords([w for w in ANALYZERS[analyzer](text) if w not in _STOPWORDS])
        return stems + stop_words_in_names(text, _STOPWORDS, analyzer, is_title)
