"""Printing results on the terminal."""

import sys
from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Column
from rich.table import Table as Grid
from rich.text import Text

from apex.analysis.tables import Table, blame_tables, comparison_tables, result_tables
from apex.io.storage import read_versioned
from apex.runs.folder import FORMAT, RunFolder
from apex.runs.sweeps.comparison import ComparisonFolder


def print_tables(tables: Sequence[Table]) -> None:
    """Print each table with its title and its note."""
    console = Console() if sys.stdout.isatty() else Console(width=400)
    for table in tables:
        first, *rest = map(Text, table.header)
        columns = [Column(first, overflow="fold"), *(Column(name, justify="right", overflow="fold") for name in rest)]
        grid = Grid(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
        for row in table.rows:
            grid.add_row(*map(Text, row))
        console.print(Text(f"\n{table.title}", style="bold"), grid)
        if table.note:
            console.print(Text(table.note))


def print_results(folder: RunFolder) -> None:
    """Print a run's scores, and where its files are."""
    if folder.results.exists():
        results = read_versioned(folder.results, FORMAT)
        blame = [table for name, found in results["sets"].items() for table in blame_tables(name, found["rows"])]
        print_tables([*result_tables(results), *blame])
    print(f"\nEverything is in {folder.path}")


def print_comparison(folder: ComparisonFolder) -> int:
    """Print a comparison's tables and failures, and return the exit status."""
    record = folder.read()
    print_tables(comparison_tables(record))
    for name, reason in record["failed"].items():
        print(f"\n{name} failed, and is left out: {reason}", file=sys.stderr)
    print(f"\nEverything is in {folder.path}")
    return 1 if record["failed"] else 0
