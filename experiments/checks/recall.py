"""Support recall of every retriever on gold steps, with and without the reranker. Results are kept, so it resumes."""

import argparse
import json
import sys
from collections.abc import Sequence
from pathlib import Path
from queue import SimpleQueue
from statistics import fmean
from threading import Thread
from typing import Any

import numpy as np
from numpy.typing import NDArray

from apex.config.compose import compose
from apex.config.targets import factory
from apex.core import Corpus, Retriever
from apex.core.batch_cache import BatchCache
from apex.core.hashing import digest
from apex.io.corpus import StoredCorpus
from apex.io.server import Limits, Server
from apex.io.storage import write_json
from apex.models import DualEncoder
from apex.runs.data import prepare
from apex.runs.indexing import build_index
from apex.training.trajectories import GoldTask, gold_tasks
from envs.datasets import Files
from envs.retrieval import Http, Reranked
from envs.retrieval.route import add_retrieve
from experiments.benchmarks.harness import hardware
from experiments.benchmarks.harness.options import positive, run

_RETRIEVERS = {
    "bm25": ["retriever=bm25"],
    "http, serving bm25": ["retriever=bm25"],
    "pyserini": ["retriever=pyserini"],
    "dense, flat": ["retriever=dense", "retriever.encoder._target_=__main__.Encoder"],
    "dense, hnsw": ["retriever=dense", "retriever.encoder._target_=__main__.Encoder", "retriever.index=hnsw"],
    "dense, ivfpq": ["retriever=dense", "retriever.encoder._target_=__main__.Encoder", "retriever.index=ivfpq"],
    "hybrid": ["retriever=hybrid", "retriever.parts.dense.encoder._target_=__main__.Encoder"],
}
_DEPTHS = (2, 5, 10)
_VECTORS: BatchCache[str, NDArray[np.float32]] = BatchCache(1_000_000)


class Encoder(DualEncoder):
    """A passage is encoded once for all the indexes."""

    def passages(self, texts: Sequence[str]) -> NDArray[np.float32]:
        return np.array(_VECTORS.fetch(texts, super().passages))


def measure(options: argparse.Namespace) -> dict[str, Any]:
    splits = prepare(Files(options.pool, options.questions).load(), 0, 0, 0)
    steps = [gold for gold in gold_tasks(splits.evals["eval"]) if gold.evidence]
    corpus = StoredCorpus.write(splits.corpus, options.folder / "corpus")
    judge = compose(["retriever=bm25_rerank", "retriever.reranker.remember=1000000"])["retriever"]["reranker"]
    reranker, rows = factory("reranker", judge)(), {}
    for name in options.retriever:
        node = compose(_RETRIEVERS[name])["retriever"]
        index = options.folder / (key := digest([node, corpus.fingerprint]))
        asked = [name, judge, options.depth, [gold.task.text for gold in steps]]
        if not (found := options.folder / f"{key}-{digest(asked)}.json").exists():
            retriever = factory("retriever", node)()
            if not index.is_dir():
                build_index(retriever, corpus, index, key)
            retriever.open(corpus, index)
            if name.startswith("http"):
                retriever = _served(retriever, corpus, index)
            reranked = Reranked(retriever, reranker, options.depth)
            write_json(found, {"alone": _recall(retriever, steps), "reranked": _recall(reranked, steps)})
        rows[name] = json.loads(found.read_text(encoding="utf-8"))
    sizes = {"steps": len(steps), "passages": len(corpus), "depth": options.depth}
    return sizes | {"retrievers": rows, "hardware": hardware.describe("cpu")}


def _served(retriever: Retriever, corpus: Corpus, index: Path) -> Retriever:
    address: SimpleQueue[str] = SimpleQueue()
    add_retrieve(server := Server(Limits(sys.maxsize, 2**32, sys.maxsize)), retriever)
    Thread(target=server.run, args=("127.0.0.1", 0, address.put), daemon=True).start()
    client = Http(address.get(timeout=60))
    client.open(corpus, index)
    return client


def _recall(retriever: Retriever, steps: Sequence[GoldTask]) -> dict[str, float]:
    found = retriever.search([gold.task.text for gold in steps], max(_DEPTHS))
    ranked = [(gold, [hit.passage for hit in hits]) for gold, hits in zip(steps, found, strict=True)]
    return {str(k): fmean(any(p.id in gold.evidence for p in top[:k]) for gold, top in ranked) for k in _DEPTHS}


def show(result: dict[str, Any]) -> str:
    lines = [f"{result['steps']} steps over {result['passages']} passages; recall at {_DEPTHS}, alone and reranked"]
    for name, sides in result["retrievers"].items():
        cells = [" ".join(f"{100 * side[str(k)]:5.1f}" for k in _DEPTHS) for side in sides.values()]
        lines.append(f"{name:20}{'    '.join(cells)}")
    return "\n".join(lines)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("questions", help="a file with gold plans and their passages")
    parser.add_argument("folder", type=Path, help="for the indexes")
    parser.add_argument("--pool", nargs="*", default=[], metavar="FILE", help="more questions, for their passages")
    parser.add_argument("--depth", type=positive, default=20, help="hits that are reranked (20)")
    parser.add_argument("--retriever", nargs="+", choices=list(_RETRIEVERS), default=list(_RETRIEVERS), help="(all)")
    run(parser, measure, show)
