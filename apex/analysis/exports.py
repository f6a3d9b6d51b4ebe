"""A comparison as Markdown, LaTeX and CSV. Names stay text in each."""

import csv
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from apex.analysis.tables import Table, metrics_of

_LATEX = {char: f"\\{char}" for char in "&%$#_{}"} | {
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "<": r"\textless{}",
    ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}", "*": "{*}", "\n": " ",
}  # fmt: skip
_MARKUP = re.compile(r"[\\`*|<>&~$]|\](?=[(\[])|(?<![^\W_])_|_(?![^\W_])")
_COLUMNS = ("set", "kind", "name", "metric", "seeds", "value", "low", "high", "p", "differs", "detectable")


def markdown(tables: Sequence[Table]) -> str:
    def text(cell: str) -> str:
        return _MARKUP.sub(r"\\\g<0>", " ".join(cell.split()))

    def lines(table: Table) -> Iterator[str]:
        header, *rows = ("| " + " | ".join(map(text, row)) + " |" for row in (table.header, *table.rows))
        yield from (f"## {text(table.title)}", "", header, "|---" * len(table.header) + "|", *rows, "")
        yield from (text(table.note), "") if table.note else ()

    return "\n".join(line for table in tables for line in lines(table))


def latex(tables: Sequence[Table]) -> str:
    def text(cell: str) -> str:
        return cell.translate(str.maketrans(_LATEX))

    def lines(table: Table) -> Iterator[str]:
        header, *rows = (" & ".join(map(text, row)) + r" \\" for row in (table.header, *table.rows))
        caption = text(f"{table.title}. {table.note}".strip())
        yield from (r"\begin{table}[htbp]", r"\centering\small", rf"\caption{{{caption}}}")
        yield rf"\begin{{tabular}}{{l{'r' * (len(table.header) - 1)}}}"
        yield from (r"\toprule", header, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}", r"\end{table}", "")

    return "\n".join([r"% Needs \usepackage{booktabs}.", *(line for table in tables for line in lines(table))])


def spreadsheet(comparison: Mapping[str, Any]) -> str:
    """A line for each mean and each difference, with scores from 0 to 1."""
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
