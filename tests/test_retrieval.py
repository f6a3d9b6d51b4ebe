from pathlib import Path

import pytest
from conftest import indexed

from apex.core import Corpus, InputError, Passage
from apex.models import CrossEncoder
from envs.retrieval import BM25, Reranked

PASSAGES = [
    Passage("0", "Oslo", "The capital of Norway."),
    Passage("1", "Norway capital", "Norway raised capital. Capital markets in Norway grew."),
    Passage("2", "Châu Đức", "A district in Vietnam."),
]


def ids(results):
    return [[hit.passage.id for hit in hits] for hits in results]


def test_odd_queries_give_fewer_hits_and_no_filler(tmp_path):
    queries = ["", "the of", "zebra", "chau duc", "Oslo " * 5000, "capitals"]
    assert ids(indexed(PASSAGES, tmp_path).search(queries, 50)) == [[], [], [], ["2"], ["0"], ["1", "0"]]


def test_an_empty_corpus_finds_nothing(tmp_path):
    assert indexed([], tmp_path).search(["Oslo", " "], 3) == [[], []]


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="needs Linux")
def test_scores_and_passages_are_mapped_so_that_workers_share_them(tmp_path):
    retriever = indexed(PASSAGES, tmp_path)
    mapped = Path("/proc/self/maps").read_text()
    assert all(
        str(tmp_path / name) in mapped for name in ("corpus/passages.jsonl", "index/data.csc", "index/indices.csc")
    )
    assert retriever.search(["Oslo"], 1)[0]


def test_an_index_refuses_another_corpus_of_the_same_size(tmp_path):
    indexed(PASSAGES, tmp_path)
    with pytest.raises(InputError, match="another corpus"):
        BM25().open(Corpus.write(PASSAGES[::-1], tmp_path / "other"), tmp_path / "index")


def test_the_reranker_puts_the_answering_passage_first(tmp_path):
    first, queries = indexed(PASSAGES, tmp_path), ["What is the capital of Norway?", ""]
    reranked = Reranked(first, CrossEncoder("cross-encoder/ms-marco-MiniLM-L6-v2", "cpu"))
    assert ids(first.search(queries, 1)) == [["1"], []]
    assert ids(reranked.search(queries, 1)) == [["0"], []]
