"""Time the commands, their Python twins and the server's routes, on a small input and a large one.

  python -m experiments.benchmarks.commands RUN QUESTIONS_FILE [--only NAME ...]

The file is in MuSiQue's layout, and the large input repeats it with other ids and words. Beside each time stands a
floor: a bare program that parses the same files, and for a command with models, also imports their libraries and does
the matrix products for the tokens that the run's own evaluation spent.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import httpx

import apex
from apex.io.storage import read_jsonl, write_jsonl
from apex.models.memory import ModelSize
from apex.runs.folder import RunFolder
from apex.runs.indexing import open_index
from experiments.benchmarks.harness import hardware
from experiments.benchmarks.harness.options import positive, run

_PARSE = "import json, sys; [json.loads(line) for name in sys.argv[1:] for line in open(name, 'rb')]"
_IMPORT = "from transformers import AutoModelForSeq2SeqLM, AutoTokenizer, T5ForConditionalGeneration"
_INDEX = (
    "import bm25s, json, sys, Stemmer; texts = [json.loads(line)['text'] for line in open(sys.argv[1], 'rb')]; "
    "bm25s.BM25().index(bm25s.tokenize(texts, stemmer=Stemmer.Stemmer('english')))"
)
_DATA_STAGE = "stages=[{_target_:apex.runs.stages.Index}]"
Case = tuple[str, int, Callable[[], object], Callable[[], float]]
"""A name, the input's size, the work, and its floor in seconds."""


def _seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def _python(*arguments: object) -> None:
    done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)


def _command(*arguments: object) -> Callable[[], None]:
    return partial(_python, "-m", "apex", *arguments)


@cache
def _bare(code: str, *files: Path) -> float:
    return _seconds(partial(_python, "-c", code, *files))


def _write_inputs(source: Path, count: int, folder: Path) -> tuple[Path, Path, Path]:
    """Write this many questions, their predictions and their passages."""
    rows = []
    for number, row in enumerate(islice(cycle(original := read_jsonl(source)), count)):
        copy = f" v{number // len(original)}" if number >= len(original) else ""
        steps = [step | {"id": f"{step['id']}{copy}"} for step in row["question_decomposition"]]
        paragraphs = [each | {"paragraph_text": each["paragraph_text"] + copy} for each in row["paragraphs"]]
        own = {"id": f"{row['id']}_{number}", "question": row["question"] + copy}
        rows.append(row | own | {"question_decomposition": steps, "paragraphs": paragraphs})
    paths = questions, predictions, corpus = [folder / f"{name}-{count}.jsonl" for name in ("gold", "said", "corpus")]
    write_jsonl(questions, rows)
    write_jsonl(predictions, ({"id": row["id"], "answer": row["answer"][2:]} for row in rows))
    write_jsonl(corpus, ({"title": p["title"], "text": p["paragraph_text"]} for r in rows for p in r["paragraphs"][:1]))
    return paths[0], paths[1], paths[2]


def _file_cases(options: argparse.Namespace, folder: Path) -> Iterator[Case]:
    small, _, few_passages = _write_inputs(options.file, 100, folder)
    for size in (100, options.rows):
        gold, said, corpus = _write_inputs(options.file, size, folder)
        out = partial(tempfile.mkdtemp, dir=folder)
        parsing = partial(_bare, _PARSE, gold, said)
        yield "apex check", size, _command("check", gold), partial(_bare, _PARSE, gold)
        yield "apex score", size, _command("score", gold, said), parsing
        yield "apex submission", size, _command("submission", gold, said, "--out", Path(out(), "sent")), parsing
        yield "apex index", size, _command("index", corpus, f"out={out()}"), partial(_bare, _INDEX, corpus)
        data = [f"data.train={gold}", f"data.eval={small}", "runtime=inline", _DATA_STAGE, f"out={out()}"]
        data += [f"data.corpus={few_passages}"]  # So that indexing takes no time.
        train = partial(_python, "-c", "import apex, sys; apex.train(*sys.argv[1:])", *data)
        yield "apex.train, its data", size, train, partial(_bare, f"{_IMPORT}; {_PARSE}", gold)


def _model_cases(options: argparse.Namespace, folder: Path, rate: float) -> Iterator[Case]:
    trained, imports = apex.load(options.run, "support_model=null"), partial(_bare, _IMPORT)
    size_of_model = ModelSize.named(str(options.run / "models/executor"))
    tokens = trained.results().query("row == 'planner'").tokens.max()
    products = tokens * (size_of_model.weights - size_of_model.embeddings) / rate  # A token meets half of T5's weights.
    out, parsing = partial(tempfile.mkdtemp, dir=folder), partial(_bare, _PARSE, *options.run.glob("predictions/*/*"))
    shutil.copytree(options.run, copy := folder / "run", ignore=shutil.ignore_patterns("models", "checkpoints"))
    yield "apex report", 1, _command("report", copy), parsing
    yield "apex compare", 1, _command("compare", copy, f"out={out()}"), parsing
    yield "apex export", 1, _command("export", options.run, "--out", out()), imports
    yield "apex doctor", 1, _command("doctor", "runtime=inline"), imports
    yield "apex ask", 1, _command("ask", options.run, "Who directed Solaris?"), lambda: imports() + products
    for size in (4, options.questions):
        gold = _write_inputs(options.file, size, folder)[0]
        questions = [row["question"] for row in read_jsonl(gold)]

        def floor(start: Callable[[], float] = imports, size: int = size) -> float:
            return float(start() + size * products)

        plans = "reward=apex", f"data.train={gold}"
        yield "apex audit", size, _command("audit", *plans), imports
        yield "apex eval", size, _command("eval", f"run={options.run}", f"data.eval={gold}", f"out={out()}"), floor
        write_jsonl(
            unplanned := folder / "unplanned.jsonl", (r | {"question_decomposition": []} for r in read_jsonl(gold))
        )
        yield "apex label", size, _command("label", unplanned, f"run={options.run}", f"out={out()}"), floor
        for name, overrides in (("run.ask", ()), ("run.ask, no support", ("support_model=null",))):
            with apex.load(options.run, *overrides) as agent:
                agent.ask(["Who directed Solaris?"])
                yield name, size, partial(agent.ask, questions), partial(floor, float)


def _route_cases(options: argparse.Namespace) -> Iterator[Case]:
    """A route's floor is the same call in Python."""
    command = [sys.executable, "-m", "apex", "serve", str(options.run), "reward=apex", "--port", "0"]
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server,
        apex.load_environment(options.run, "reward=apex") as environment,
        httpx.Client(timeout=None, trust_env=False) as client,
    ):
        try:
            assert server.stdout
            address = server.stdout.readline().strip().rpartition("/")[0]
            retriever = open_index(options.run)
            examples = iter(environment.examples("train").items())

            def post(path: str, **body: Any) -> None:
                client.post(address + path, json=body).raise_for_status()

            for size in (2, 1, 256):  # The first warms both sides up.
                chosen = dict(islice(examples, size))
                queries = [example.question for example in chosen.values()]
                replies = [f"{query} | Where is #1?" for query in queries]
                search, score = partial(retriever.search, queries, 3), partial(environment.score, [*chosen], replies)
                if size == 2:
                    search()
                    score()
                    post("/retrieve", queries=queries)
                    post("/score", ids=[*chosen], replies=replies)
                    continue
                yield "/retrieve", size, partial(post, "/retrieve", queries=queries), partial(_seconds, search)
                yield "/score", size, partial(post, "/score", ids=[*chosen], replies=replies), partial(_seconds, score)
        finally:
            server.terminate()


def measure(options: argparse.Namespace) -> dict[str, Any]:
    machine = hardware.describe("cpu", str(RunFolder(options.run).precision()))
    rows = []
    with tempfile.TemporaryDirectory() as name:
        groups = {
            "files": partial(_file_cases, options, Path(name)),
            "models": partial(_model_cases, options, Path(name), machine["matmul_gflops"] * 1e9),
            "routes": partial(_route_cases, options),
        }
        for case, size, work, floor in (case for group in options.only for case in groups[group]()):
            rows.append({"name": case, "size": size, "seconds": _seconds(work), "floor": floor()})
            print(_line(rows[-1]), file=sys.stderr)
    return {"rows": rows, "hardware": machine}


def _line(row: dict[str, Any]) -> str:
    return f"{row['name']:22}{row['size']:8,}{row['seconds']:9.3f} s, with a floor of {row['floor']:.3f}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("run", type=Path, metavar="RUN", help="a run of T5 models, on such questions")
    parser.add_argument("file", type=Path, metavar="QUESTIONS_FILE")
    parser.add_argument("--rows", type=positive, default=50_000, help="of the large file (50000)")
    parser.add_argument("--questions", type=positive, default=64, help="of the large input to models (64)")
    parser.add_argument(
        "--only", nargs="+", choices=("files", "models", "routes"), default=("files", "models", "routes")
    )
    run(parser, measure, lambda result: "\n".join(map(_line, result["rows"])))
