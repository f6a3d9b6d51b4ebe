"""Support recall of every retriever on gold steps, with and without the reranker. Indexes are kept, so it resumes."""

import argparse
import json
import time
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from apex.core import Corpus, Retriever
from apex.core.hashing import digest
from apex.core.storage import write_json
from apex.runs.compose import compose
from apex.runs.data import prepare
from apex.runs.indexing import build_index
from apex.runs.targets import factory
from apex.training.trajectories import GoldTask, gold_tasks
from benchmarks import hardware
from benchmarks.options import positive, run
from envs.datasets import Files
from envs.retrieval import Reranked

_RETRIEVERS = {
    "bm25": ["retriever=bm25"],
    "pyserini": ["retriever=pyserini"],
    "dense, flat": ["retriever=dense"],
    "dense, hnsw": ["retriever=dense", "retriever.index=hnsw"],
    "dense, ivfpq": ["retriever=dense", "retriever.index=ivfpq"],
    "hybrid": ["retriever=hybrid"],
}
_DEPTHS = (2, 5, 10)


def measure(options: argparse.Namespace) -> dict[str, Any]:
    splits = prepare(Files(options.pool, options.questions).load(), 0, 0, 0)
    steps = [gold for gold in gold_tasks(splits.evals["eval"]) if gold.evidence]
    corpus = Corpus.write(splits.corpus, options.folder / "corpus")
    judge = compose(["retriever=bm25_rerank"])["retriever"]["reranker"]
    reranker, rows = factory("reranker", judge)(), {}
    for name in options.retriever:
        node = compose(_RETRIEVERS[name])["retriever"]
        index = options.folder / (key := digest([node, corpus.fingerprint]))
        found = options.folder / f"{key}-{digest([judge, options.depth, [gold.task.text for gold in steps]])}.json"
        if not found.exists():
            retriever = factory("retriever", node)()
            if not index.is_dir():
                build_index(retriever, corpus, index, key)
            retriever.open(corpus, index)
            reranked = Reranked(retriever, reranker, options.depth)
            write_json(found, {"alone": _recall(retriever, steps), "reranked": _recall(reranked, steps)})
        rows[name] = json.loads(found.read_text(encoding="utf-8"))
    sizes = {"steps": len(steps), "passages": len(corpus), "depth": options.depth}
    return sizes | {"retrievers": rows, "hardware": hardware.describe("cpu")}


def _recall(retriever: Retriever, steps: Sequence[GoldTask]) -> dict[str, float]:
    retriever.search(["so that loading is not timed"], 1)
    started = time.perf_counter()
    found = retriever.search([gold.task.text for gold in steps], max(_DEPTHS))
    rate = len(steps) / (time.perf_counter() - started)
    ranked = [(gold, [hit.passage for hit in hits]) for gold, hits in zip(steps, found, strict=True)]
    return {str(k): fmean(gold.found_in(top[:k]) for gold, top in ranked) for k in _DEPTHS} | {"per_second": rate}


def show(result: dict[str, Any]) -> str:
    lines = [f"{result['steps']} steps over {result['passages']} passages; recall at {_DEPTHS}, alone and reranked"]
    for name, sides in result["retrievers"].items():
        cells = [
            " ".join(f"{100 * s[str(k)]:5.1f}" for k in _DEPTHS) + f" {s['per_second']:7.1f}/s" for s in sides.values()
        ]
        lines.append(f"{name:14}{'    '.join(cells)}")
    return "\n".join(lines)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("questions", help="a file with gold plans and their passages")
    parser.add_argument("folder", type=Path, help="for the indexes")
    parser.add_argument("--pool", nargs="*", default=[], metavar="FILE", help="more questions, for their passages")
    parser.add_argument("--depth", type=positive, default=10, help="hits that are reranked (10)")
    parser.add_argument("--retriever", nargs="+", choices=list(_RETRIEVERS), default=list(_RETRIEVERS), help="(all)")
    run(parser, measure, show)
