"""Results on the terminal."""

import json
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from apex.analysis.tables import result_tables


def print_results(results: Path) -> None:
    console = Console()
    for table in result_tables(json.loads(results.read_text(encoding="utf-8"))) if results.exists() else ():
        first, *rest = table.header
        grid = Table(first, *(Column(name, justify="right") for name in rest), box=box.SIMPLE_HEAD, show_edge=False)
        for row in table.rows:
            grid.add_row(*map(Text, row))
        console.print(Text(f"\n{table.title}", style="bold"), grid)
    print(f"\nEverything is in {results.parent}")
