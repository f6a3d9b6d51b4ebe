"""Writes tables as Markdown, LaTeX and CSV. Names are escaped, so that they stay text in each."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from pylatexenc.latexencode import UnicodeToLatexEncoder
from tabulate import DataRow, Line, TableFormat, tabulate

from apex.analysis.tables import Table, metrics_of

_LATEX = {char: f"\\{char}" for char in "&%$#_{}"} | {
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "<": r"\textless{}",
    ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}", "*": "{*}", "\n": " ",
}  # fmt: skip
_UNICODE = UnicodeToLatexEncoder(non_ascii_only=True, unknown_char_warning=False)
_MARKUP = re.compile(r"[\\`*|<>&~$]|\](?=[(\[])|(?<![^\W_])_|_(?![^\W_])")
_COLUMNS = ("set", "kind", "name", "metric", "seeds", "value", "low", "high", "p", "differs", "detectable")
_PIPES = DataRow("| ", " | ", " |")
_MARKDOWN = TableFormat(None, Line("|---", "", "|---", "|"), None, None, _PIPES, _PIPES, 0, None)
"""A Markdown format whose cells are not padded, so that a changed number changes one line of a file."""


def markdown_text(text: str) -> str:
    """Escape text for Markdown, on one line."""
    return _MARKUP.sub(r"\\\g<0>", " ".join(text.split()))


def markdown_grid(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Lay out cells that are already escaped. A name such as 1e-4 or 007 is not read as a number."""
    return tabulate(rows, header, disable_numparse=True, tablefmt=_MARKDOWN, stralign=None)


def markdown(tables: Sequence[Table]) -> str:
    """Return the tables as Markdown, each under its title."""
    blocks = []
    for table in tables:
        header, *rows = _escaped(table, markdown_text)
        blocks += [f"## {markdown_text(table.title)}", markdown_grid(header, rows), markdown_text(table.note)]
    return "\n".join(f"{block}\n" for block in blocks if block)


def latex_text(text: str) -> str:
    """Escape text for LaTeX. Greek letters and symbols become commands, since pdfLaTeX cannot read them."""
    return str(_UNICODE.unicode_to_latex(text.translate(str.maketrans(_LATEX))))


def latex(tables: Sequence[Table]) -> str:
    """Return the tables as LaTeX, in the style of booktabs."""

    def lines(table: Table) -> Iterator[str]:
        caption = latex_text(f"{table.title}. {table.note}".strip())
        yield from (r"\begin{table}[htbp]", r"\centering\small", rf"\caption{{{caption}}}")
        # tabulate's booktabs format escapes by its own rules, which let a row that opens with [ or * break the table.
        header, *rows = _escaped(table, latex_text)
        align: dict[str, Any] = {"stralign": "right", "colalign": ["left"] if rows else None}
        grid = tabulate(rows, header, disable_numparse=True, tablefmt="latex_raw", **align)
        for rule in (r"\toprule", r"\midrule", r"\bottomrule"):
            grid = grid.replace(r"\hline", rule, 1)
        yield from (grid, r"\end{table}", "")

    return "\n".join([r"% Needs \usepackage{booktabs}.", *(line for table in tables for line in lines(table))])


def _escaped(table: Table, escape: Callable[[str], str]) -> list[list[str]]:
    return [[escape(cell) for cell in row] for row in (table.header, *table.rows)]


def csv_text(columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    """Return rows as CSV. A short row ends in empty cells."""
    buffer = io.StringIO()
    writer = csv.writer(buffer, lineterminator="\n")
    writer.writerow(columns)
    writer.writerows(map(_cell, (*row, *[None] * (len(columns) - len(row)))) for row in rows)
    return buffer.getvalue()


def spreadsheet(comparison: Mapping[str, Any]) -> str:
    """Return a comparison as CSV, with a line for each mean and each difference, and scores from 0 to 1."""
    return csv_text(_COLUMNS, _csv_rows(comparison))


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
