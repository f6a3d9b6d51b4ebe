"""Writes a comparison as Markdown, LaTeX and CSV. Names are escaped, so that they stay text in each."""

import csv
import io
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from tabulate import DataRow, Line, TableFormat, tabulate

from apex.analysis.tables import Table, metrics_of

_LATEX = {char: f"\\{char}" for char in "&%$#_{}"} | {
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "<": r"\textless{}",
    ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}", "*": "{*}", "\n": " ",
}  # fmt: skip
_MARKUP = re.compile(r"[\\`*|<>&~$]|\](?=[(\[])|(?<![^\W_])_|_(?![^\W_])")
_COLUMNS = ("set", "kind", "name", "metric", "seeds", "value", "low", "high", "p", "differs", "detectable")
_PIPES = DataRow("| ", " | ", " |")
_MARKDOWN = TableFormat(None, Line("|---", "", "|---", "|"), None, None, _PIPES, _PIPES, 0, None)
"""A Markdown format whose cells are not padded, so that a changed number changes one line of a file."""


def markdown(tables: Sequence[Table]) -> str:
    """Return the tables as Markdown, each under its title."""

    def text(cell: str) -> str:
        return _MARKUP.sub(r"\\\g<0>", " ".join(cell.split()))

    def lines(table: Table) -> Iterator[str]:
        yield from (f"## {text(table.title)}", "", _grid(table, text, tablefmt=_MARKDOWN, stralign=None), "")
        yield from (text(table.note), "") if table.note else ()

    return "\n".join(line for table in tables for line in lines(table))


def latex(tables: Sequence[Table]) -> str:
    """Return the tables as LaTeX, in the style of booktabs."""

    def text(cell: str) -> str:
        return cell.translate(str.maketrans(_LATEX))

    def lines(table: Table) -> Iterator[str]:
        caption = text(f"{table.title}. {table.note}".strip())
        yield from (r"\begin{table}[htbp]", r"\centering\small", rf"\caption{{{caption}}}")
        # tabulate's booktabs format escapes by its own rules, which let a row that opens with [ or * break the table.
        grid = _grid(table, text, tablefmt="latex_raw", stralign="right", colalign=["left"] if table.rows else None)
        for rule in (r"\toprule", r"\midrule", r"\bottomrule"):
            grid = grid.replace(r"\hline", rule, 1)
        yield from (grid, r"\end{table}", "")

    return "\n".join([r"% Needs \usepackage{booktabs}.", *(line for table in tables for line in lines(table))])


def _grid(table: Table, escape: Callable[[str], str], **style: Any) -> str:
    """Lay out a table's cells as they are, so that a name such as 1e-4 or 007 is not read as a number."""
    header, *rows = ([escape(cell) for cell in row] for row in (table.header, *table.rows))
    return tabulate(rows, header, disable_numparse=True, **style)


def spreadsheet(comparison: Mapping[str, Any]) -> str:
    """Return a comparison as CSV, with a line for each mean and each difference, and scores from 0 to 1."""
    buffer = io.StringIO()
    writer = csv.writer(buffer, lineterminator="\n")
    writer.writerow(_COLUMNS)
    writer.writerows(map(_cell, (*row, *[None] * (len(_COLUMNS) - len(row)))) for row in _csv_rows(comparison))
    return buffer.getvalue()


def _csv_rows(comparison: Mapping[str, Any]) -> Iterator[tuple[Any, ...]]:
    for name, found in comparison["sets"].items():
        for arm, v in found["rows"].items():
            for metric in metrics_of({arm: v}):
                yield name, "mean", arm, metric, len(v["seeds"]), v[metric], *(v[f"{metric}_ci"] or ())
        for d in found["differences"]:
            tail = (*(d["ci"] or (None, None)), d["p"], d["differs"], d["detectable"])
            yield name, d["family"], d["pair"], d["metric"], d["seeds"], d["difference"], *tail


def _cell(value: Any) -> Any:
    if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")):
        return f"'{value}"  # A spreadsheet would run it as a formula.
    return round(value, 6) if isinstance(value, float) else value
