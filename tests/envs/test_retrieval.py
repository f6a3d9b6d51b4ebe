"""One contract for every retriever, each of them real, and then what is particular to each."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import transformers as hf
from conftest import indexed, serving
from support.retrievers import ids, new

from apex.core import Hit, InputError, Passage
from apex.io.corpus import StoredCorpus
from apex.models import CrossEncoder, DualEncoder
from apex.runs.indexing import build_index
from envs.datasets import World
from envs.retrieval import BM25, Dense, Hybrid, Pyserini, Reranked, Unreliable, lucene
from envs.retrieval.bm25s_import import bm25s

E5 = "intfloat/e5-small-v2"
KINDS = {
    "bm25": ["retriever=bm25"],
    "pyserini": ["retriever=pyserini"],
    "flat": ["retriever=dense"],
    "hnsw": ["retriever=dense", "retriever.index=hnsw"],
    "ivfpq": ["retriever=dense", "retriever.index=ivfpq"],
    "hybrid": ["retriever=hybrid"],
    "reranked": ["retriever=bm25_rerank"],
    "http": ["retriever=http"],
}
PASSAGES = [
    Passage("0", "Oslo", "The capital of Norway."),
    Passage("1", "Norway capital", "Norway raised capital. Capital markets in Norway grew."),
    Passage("2", "Châu Đức", "A district in Vietnam."),
]


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    filler = World(240, 4, 4).load().corpus[:260]
    return StoredCorpus.write([*filler, *PASSAGES], tmp_path_factory.mktemp("corpus") / "corpus")


@pytest.fixture(scope="module", params=KINDS)
def built(request, corpus, tmp_path_factory):
    """The kind, its overrides and its folder. What built the index is not what opens it."""
    folder, overrides = tmp_path_factory.mktemp("index"), KINDS[request.param]
    new(*overrides).build(corpus, folder)
    if request.param != "http":
        yield request.param, overrides, folder
        return
    with serving(indexed(corpus, tmp_path_factory.mktemp("served"))) as url:
        yield request.param, [*overrides, f"retriever.url={url}"], folder


@pytest.fixture(scope="module")
def retriever(built, corpus):
    opened = new(*built[1])
    opened.open(corpus, built[2])
    return opened


def test_the_corpus_own_passages_come_back_best_first_whatever_the_batch(retriever):
    queries = ["Which country is the district of Châu Đức in?", "Oslo, capital of Norway", "born"]
    found = retriever.search(queries, 3)
    assert [hits[0].passage for hits in found[:2]] == [PASSAGES[2], PASSAGES[0]] and len(found[2]) == 3
    assert all([hit.score for hit in hits] == sorted((hit.score for hit in hits), reverse=True) for hits in found)
    assert ids([retriever.search([query], 1)[0] for query in queries[:2]]) == [["2"], ["0"]]


def test_odd_requests_give_fewer_hits_and_no_crash(retriever):
    assert retriever.search([], 3) == [] and retriever.search(["Oslo"], 0) == [[]]
    huge = "Oslo " + " ".join(f"w{n}" for n in range(3000))
    found = retriever.search(["", "  ", "the of", huge, 'title:(a AND "b 😀*', "Oslo", "Oslo"], 2)
    assert found[:2] == [[], []] and found[3] and ids(found)[5] == ids(found)[6] and max(map(len, found)) <= 2


def test_k_may_be_above_the_size_of_the_corpus(built, retriever, corpus):
    (found,) = ids(retriever.search(["Norway"], 300))
    assert {"0", "1"} <= set(found) and len(set(found)) == len(found) <= len(corpus)


def test_an_index_refuses_another_corpus_of_the_same_size_and_is_mapped(built, retriever, corpus, tmp_path):
    kind, overrides, folder = built
    if kind == "http":
        assert not list(folder.iterdir())
        return
    with pytest.raises(InputError, match="another corpus"):
        new(*overrides).open(StoredCorpus.write(list(corpus)[::-1], tmp_path / "other"), folder)
    if Path("/proc/self/maps").exists():
        mapped = Path("/proc/self/maps").read_text()
        largest = max((p for p in folder.rglob("*") if p.suffix != ".json"), key=lambda path: path.stat().st_size)
        assert str(largest) in mapped and str(corpus.folder / "passages.jsonl") in mapped


def test_a_damaged_index_is_an_error(built, corpus, tmp_path):
    kind, overrides, folder = built
    shutil.copytree(folder, tmp_path / "index")
    files = [path for path in (tmp_path / "index").rglob("*") if path.is_file() and path.name != "index.json"]
    for path in files:
        path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert bool(files) == (kind != "http")
    if files:
        with pytest.raises(InputError, match="build it again"):
            new(*overrides).open(corpus, tmp_path / "index")


def test_bm25_ranks_as_bm25s_does(tmp_path):
    world = World(1500, 4, 4).load()
    ours, theirs = indexed(world.corpus, tmp_path), bm25s.BM25.load(tmp_path / "index", show_progress=False)
    for example in world.train[:40]:
        scores = theirs.get_scores(ours._terms(example.question, ours._analyzer))
        best = np.argsort(-scores, kind="stable")[:3]
        assert ours.search([example.question], 3)[0] == [Hit(world.corpus[i], scores[i]) for i in best]


def test_a_dense_index_knows_its_encoder_by_its_weights_and_its_prefixes(tmp_path):
    corpus = StoredCorpus.write(PASSAGES, tmp_path / "corpus")
    build_index(Dense(DualEncoder(E5)), corpus, tmp_path / "index", "key")
    for loader in (hf.AutoModel, hf.AutoTokenizer):
        loader.from_pretrained(E5).save_pretrained(tmp_path / "moved")
    Dense(DualEncoder(str(tmp_path / "moved"))).open(corpus, tmp_path / "index")
    for other, message in (
        (Dense(DualEncoder("sentence-transformers/all-MiniLM-L6-v2")), "another encoder"),
        (Dense(DualEncoder(E5, query_prefix="")), "built with query_prefix='query: '"),
        (Dense(DualEncoder(E5), "hnsw"), "built with index='flat'"),
        (BM25(), "is a dense index"),
    ):
        with pytest.raises(InputError, match=message):
            other.open(corpus, tmp_path / "index")


def test_dense_encoding_goes_on_where_it_stopped(tmp_path, monkeypatch):
    class Counting(DualEncoder):
        budget = 10**6

        def passages(self, texts):
            self.budget -= len(texts)
            if self.budget < 0:
                raise KeyboardInterrupt
            return super().passages(texts)

    monkeypatch.setattr("envs.retrieval.vectors._BLOCK", 4)
    corpus, encoder = StoredCorpus.write(World(8, 1, 1).load().corpus[:14], tmp_path / "corpus"), Counting(E5)
    build_index(Dense(encoder), corpus, tmp_path / "straight", "key")
    encoder.budget = 1 + 8
    with pytest.raises(KeyboardInterrupt):
        build_index(Dense(encoder), corpus, tmp_path / "resumed", "key")
    with next(tmp_path.glob(".resumed*/vectors.f16")).open("ab") as file:
        file.write(b"half a block")
    encoder.budget = 2 + 6
    build_index(Dense(encoder), corpus, tmp_path / "resumed", "key")
    assert (tmp_path / "resumed/index.faiss").read_bytes() == (tmp_path / "straight/index.faiss").read_bytes()
    assert sorted(path.name for path in (tmp_path / "resumed").iterdir()) == ["index.faiss", "index.json"]


def test_fusion_adds_reciprocal_ranks(tmp_path):
    corpus, parts = (
        StoredCorpus.write(PASSAGES, tmp_path / "corpus"),
        {"texts": BM25(title_weight=0), "titles": BM25(title_weight=9)},
    )
    build_index(hybrid := Hybrid(parts, offset=1), corpus, tmp_path / "index", "key")
    hybrid.open(corpus, tmp_path / "index")
    assert [ids(part.search(["Oslo markets"], 5)) for part in parts.values()] == [[["1"]], [["0", "1"]]]
    assert hybrid.search(["Oslo markets"], 5) == [[Hit(PASSAGES[1], 1 / 2 + 1 / 3), Hit(PASSAGES[0], 1 / 2)]]


def test_a_lucene_index_from_elsewhere_gives_its_own_passages_or_the_corpus_copy(tmp_path):
    new("retriever=pyserini")
    arguments = ["-index", str(tmp_path / "theirs"), "-input", "", "-collection", "JsonCollection", "-storeRaw"]
    indexer = lucene._java("io.anserini.index.SimpleIndexer")(arguments)
    for p in PASSAGES[:2]:
        indexer.addRawDocument(json.dumps({"id": f"doc{p.id}", "contents": f'"{p.title}"\n{p.text}'}))
    indexer.close()
    opened = Pyserini(str(tmp_path / "theirs"))
    opened.open(StoredCorpus.write(PASSAGES[:1], tmp_path / "corpus"), tmp_path)
    assert [hit.passage for hit in opened.search(["Norway"], 5)[0]] == [
        Passage("doc1", *list(vars(PASSAGES[1]).values())[1:]),
        PASSAGES[0],
    ]
    with pytest.raises(InputError, match="not a Lucene index"):
        Pyserini(str(tmp_path)).check()


def test_bm25_gives_no_filler(tmp_path):
    queries = ["", "the of", "zebra", "chau duc", "Oslo " * 5000, "capitals"]
    assert ids(indexed(PASSAGES, tmp_path).search(queries, 50)) == [[], [], [], ["2"], ["0"], ["1", "0"]]


def test_an_empty_corpus_finds_nothing(tmp_path):
    assert indexed([], tmp_path).search(["Oslo", " "], 3) == [[], []]


def test_the_reranker_puts_the_answering_passage_first(tmp_path):
    first, queries = indexed(PASSAGES, tmp_path), ["What is the capital of Norway?", ""]
    reranked = Reranked(first, CrossEncoder("cross-encoder/ms-marco-MiniLM-L6-v2", "cpu"))
    assert ids(first.search(queries, 1)) == [["1"], []]
    assert ids(reranked.search(queries, 1)) == [["0"], []]


@pytest.mark.parametrize(
    ("query", "paid"),
    [
        ("When was Don'T Tell released?", {"Don't Tell (2005 film)"}),
        ("Who wrote doctors don't tell?", {"Don't Tell (2005 film)", "Doctors Don't Tell"}),
        ("Who is the teller that doctors don't trust?", set()),
    ],
)
def test_the_title_bonus_goes_to_the_passages_that_a_query_names(query, paid, tmp_path):
    titles = ("Don't Tell (2005 film)", "Doctors Don't Tell", "", "(film)")
    corpus = [Passage(str(i), title, f"Doctors released film {i}, and wrote it.") for i, title in enumerate(titles)]
    first, model = indexed(corpus, tmp_path), CrossEncoder("cross-encoder/ms-marco-MiniLM-L6-v2", "cpu")
    plain, named = (Reranked(first, model, title_bonus=bonus).search([query], 4)[0] for bonus in (0, 30))
    before = {hit.passage.title: hit.score for hit in plain}
    gains = {hit.passage.title: hit.score - before[hit.passage.title] for hit in named}
    assert gains == pytest.approx({title: 30 * (title in paid) for title in titles}, abs=1e-3)
    assert {hit.passage.title for hit in named[: len(paid)]} == paid


def test_a_share_of_queries_fails_and_always_the_same_ones(world, tmp_path):
    plain, queries = indexed(world.corpus, tmp_path), [f"{p.title} {p.text}" for p in world.corpus]

    def found(failures, k=1, seed=0):
        retriever = Unreliable(BM25(), failures, seed)
        retriever.open(StoredCorpus(tmp_path / "corpus"), tmp_path / "index")
        return [hits[0].passage for hits in retriever.search(queries, k)]

    right = [hits[0].passage for hits in plain.search(queries, 1)]
    assert found(0) == right and found(0.3) == found(0.3, k=3) != found(0.3, seed=1)
    assert sum(a != b for a, b in zip(found(0.3), right, strict=True)) / len(right) == pytest.approx(0.3, abs=0.08)
    with pytest.raises(InputError, match="from 0 to 1"):
        Unreliable(BM25(), 30)


def test_a_faiss_index_from_elsewhere_is_adopted_if_it_is_of_these_passages_in_this_order(corpus, tmp_path):
    import faiss

    passages, encoder = [corpus[i] for i in range(len(corpus) - 24, len(corpus))], DualEncoder(E5)
    index = faiss.IndexFlatIP(encoder.width)
    index.add(encoder.passages([f'"{p.title}"\n{p.text}' for p in passages]))
    faiss.write_index(index, file := str(tmp_path / "e5_Flat.index"))

    def adopted(given, source=file):
        stored = StoredCorpus.write(given, tmp_path / "corpus")
        build_index(Dense(encoder, adopt=source), stored, tmp_path / "index", "key")
        (retriever := Dense(encoder)).open(stored, tmp_path / "index")
        return retriever

    assert adopted(passages).search(["A district in Vietnam"], 1)[0][0].passage == PASSAGES[2]
    assert (tmp_path / "index/index.faiss").samefile(file)
    for given, said in ((passages[::-1], "in this order"), (passages[1:], "24 vectors, and the corpus 23")):
        with pytest.raises(InputError, match=said):
            adopted(given)
    with pytest.raises(InputError, match="is not a faiss index"):
        adopted(passages, str(tmp_path / "corpus/corpus.json"))


def test_search_leaves_jax_unstarted_since_it_would_take_the_gpu(tmp_path):
    (tmp_path / "jax").mkdir()
    (tmp_path / "jax/lax.py").write_text("print('started')")
    code = "import envs.retrieval.bm25, envs.retrieval.lucene; print('ready'); import jax.lax"
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.split() == ["ready", "started"], done.stderr
