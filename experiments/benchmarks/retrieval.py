"""BM25 as the corpus grows: the build's time and memory, the query rate against bm25s, and the actors' memory."""

import argparse
import os
import resource
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import bm25s
import psutil
import Stemmer

from apex.core import Reply, Retriever, Task
from apex.runs import local_ray
from apex.runs.indexing import make_index, open_index
from envs import RayPool
from experiments.benchmarks.harness import hardware, passages
from experiments.benchmarks.harness.options import positive, run
from experiments.benchmarks.harness.processes import isolated

_TOP = 10


def measure(options: argparse.Namespace) -> dict[str, Any]:
    rows, queries = {}, passages.queries(options.queries)
    for count in options.passages:
        with tempfile.TemporaryDirectory() as temporary:
            corpus, folder = Path(temporary, "corpus.jsonl"), Path(temporary, "index")
            isolated(passages.write_corpus, corpus, count)
            row = rows[str(count)] = isolated(_build, corpus, folder, options.retriever)
            row |= {f"{part}_gb": _size(folder / part) for part in ("corpus", "index")}
            row |= isolated(_rates, folder, queries, options.retriever == "bm25")
            for actors in options.actors:
                row[f"actors_{actors}_gb"] = isolated(_memory, folder, queries, actors)
    return {"retriever": options.retriever, "sizes": rows, "hardware": hardware.describe("cpu")}


def _size(folder: Path) -> float:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 1e9


def _build(corpus: Path, folder: Path, retriever: str) -> dict[str, float]:
    started = time.perf_counter()
    make_index(str(corpus), [f"retriever={retriever}", f"out={folder}"])
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    return {"build_seconds": time.perf_counter() - started, "build_peak_gb": peak}


def _rates(folder: Path, queries: list[str], with_peer: bool) -> dict[str, float]:
    """The best of three turns each. The peer has the same index in memory, and gives only positions."""
    ours = open_index(folder)
    sides = {"queries_per_second": lambda: ours.search(queries, _TOP)}
    if with_peer:
        peer, stemmer = bm25s.BM25.load(folder / "index", show_progress=False), Stemmer.Stemmer("english")
        sides["bm25s_queries_per_second"] = lambda: peer.retrieve(
            bm25s.tokenize(queries, stemmer=stemmer, show_progress=False), k=_TOP, show_progress=False
        )
    best = dict.fromkeys(sides, 0.0)
    for name, search in list(sides.items()) * 3:
        started = time.perf_counter()
        search()
        best[name] = max(best[name], len(queries) / (time.perf_counter() - started))
    return best


def _memory(folder: Path, queries: list[str], actors: int) -> float:
    """What the actors of a real pool gain by opening the index and each running every query.

    It is their proportional set size, which counts a page that n of them share as 1/n in each.
    """

    class Searching:
        """Stands where the executor does, so that no model's memory is counted."""

        def recall(self, tasks: Sequence[Task]) -> list[Reply]:
            import apex.runs.indexing  # noqa: F401
            import envs.retrieval  # noqa: F401

            return [Reply(str(os.getpid()))]

        def search(self, tasks: Sequence[Task], retriever: Retriever) -> list[Reply]:
            retriever.search(queries, _TOP)
            return self.recall(tasks)

        compose = search

    with local_ray():
        pool = RayPool(Searching, lambda: open_index(folder), actors)
        pids = {int(replies[0].answer or 0) for replies in pool.map("recall", [[]] * actors)}
        before = sum(psutil.Process(pid).memory_full_info().pss for pid in pids)
        searched = {int(replies[0].answer or 0) for replies in pool.map("search", [[]] * actors)}
        if len(searched) != actors:
            raise RuntimeError("an actor got no batch")
        return float(sum(psutil.Process(pid).memory_full_info().pss for pid in pids) - before) / 1e9


def show(result: dict[str, Any]) -> str:
    return "\n".join(
        f"{int(count):,} passages\n" + "\n".join(f"  {name:26}{value:10.3f}" for name, value in row.items())
        for count, row in result["sizes"].items()
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--passages", type=positive, nargs="+", default=[100_000, 1_000_000], help="(100000 1000000)")
    parser.add_argument("--queries", type=positive, default=1000, help="(1000)")
    parser.add_argument("--actors", type=positive, nargs="*", default=[1, 4], help="(1 4)")
    parser.add_argument("--retriever", choices=("bm25", "pyserini"), default="bm25", help="(bm25)")
    run(parser, measure, show)
