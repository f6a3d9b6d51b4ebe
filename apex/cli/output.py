"""Printing results on the terminal."""

import shlex
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from shutil import which
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Column
from rich.table import Table as Grid
from rich.text import Text

from apex.analysis.predictions import Prediction
from apex.analysis.tables import Table, blame_tables, comparison_tables, result_tables
from apex.analysis.takeaway import showcase, takeaway
from apex.core.terminal import one_line, printable
from apex.io.storage import read_jsonl, read_versioned
from apex.runs.folder import FORMAT, RunFolder
from apex.runs.paper import PAPER
from apex.runs.sweeps.comparison import ComparisonFolder


def print_tables(tables: Sequence[Table]) -> None:
    """Print each table with its title and its note."""
    console = Console(color_system=None, width=None if sys.stdout.isatty() else 400)
    for table in tables:
        first, *rest = map(_text, table.header)
        columns = [Column(first, overflow="fold"), *(Column(name, justify="right", overflow="fold") for name in rest)]
        grid = Grid(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
        for row in table.rows:
            grid.add_row(*map(_text, row))
        console.print(_text(f"\n{table.title}"), grid)
        if table.note:
            console.print(_text(table.note))


def _text(text: str) -> Text:
    return Text(printable(text))


def print_results(folder: RunFolder) -> None:
    """Print a run's scores, and where its files are."""
    if folder.results.exists():
        results = read_versioned(folder.results, FORMAT)
        blame = [table for name, found in results["sets"].items() for table in blame_tables(name, found["rows"])]
        print_tables([*result_tables(results), *blame])
        _print_invalid_plan(folder, results)
    print(f"\nEverything is in {folder.path}")


def _print_invalid_plan(folder: RunFolder, results: Mapping[str, Any]) -> None:
    """Show one reply that was no plan, and what helps, where more than a quarter of an eval set's were none."""
    for name, found in results["sets"].items():
        path = folder.predictions(name, results["method"])
        replies = [line["invalid_plan"] for line in read_jsonl(path) if "invalid_plan" in line] if path.exists() else []
        if len(replies) > found["n"] / 4:
            print(f"\n{len(replies)} of {found['n']} replies on {name} were not valid, such as: {replies[0][:300]!r}")
            own = "raise planner.max_new_tokens. An untrained chat model needs planner=few_shot"
            print(f"If they are cut off, {own if results['method'] == 'planner' else 'raise its max_new_tokens'}.")
            return


def print_takeaway(folder: RunFolder) -> None:
    """Print what a run has learnt, one question that it answered, and the command that asks it another."""
    if not folder.results.exists():
        return
    results = read_versioned(folder.results, FORMAT)
    unchanged = results.get("planner_unchanged", False)
    sentences = [takeaway(name, found, results["method"], unchanged) for name, found in results["sets"].items()]
    if any(sentences):
        print("", *filter(None, sentences), sep="\n")
    lines = sample_predictions(folder, 2)
    if lines and lines[0]["steps"]:
        print(f"\nFor example: {one_line(lines[0]['question'])}")
        for number, step in enumerate(lines[0]["steps"], 1):
            print(f"  {number}. {one_line(step['question'])}  {one_line(step['answer'])}")
        wrong = f" (the gold answer is {lines[0]['gold'][0]})" if lines[0].get("em") == 0 else ""
        print(f"  Answer: {one_line(lines[0]['answer'] + wrong)}")
        program = "apex" if which("apex") or Path(sys.argv[0]).name != "apex" else sys.argv[0]
        print(f"\nAsk another:\n  {shlex.join([program, 'ask', str(folder.path), lines[-1]['question']])}")


def sample_predictions(folder: RunFolder, count: int) -> list[Prediction]:
    """Return a few of the method's predictions on the first eval set, or none if the run has no results."""
    if not folder.results.exists():
        return []
    results = read_versioned(folder.results, FORMAT)
    path = folder.predictions(next(iter(results["sets"])), results["method"])
    return showcase(read_jsonl(path), count) if path.exists() else []


def print_comparison(folder: ComparisonFolder) -> int:
    """Print a comparison's tables and failures, and return the exit status."""
    record = folder.read()
    print_tables(comparison_tables(record))
    for name, reason in record["failed"].items():
        print(printable(f"\n{name} failed, and is left out: {reason}"), file=sys.stderr)
    print(f"\nEverything is in {folder.path}" + f", with a table and figures in {PAPER}/" * bool(record["arms"]))
    return 1 if record["failed"] else 0
