"""Puts the report's sections together."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader

from apex.analysis import tables
from apex.analysis.comparison import Arms, FinishedRun, Seeded, table_rows
from apex.analysis.report import plots
from apex.analysis.report.episodes import browser_data
from apex.analysis.report.plots import Plot
from apex.analysis.tables import Table


@dataclass(frozen=True)
class _Section:
    title: str
    tables: Sequence[Table] = ()
    plots: Sequence[Plot] = ()
    note: str = ""


def run_report(title: str, run: FinishedRun, results: Mapping[str, Any]) -> str:
    """Return the HTML report of one run."""
    views = {
        name: {row: {run.seed: rows[row]} for row in sorted(rows, key=lambda row: row != run.method)}
        for name, rows in run.sets.items()
    }
    scores = _Section("Scores", tables.result_tables(results))
    return _page(title, scores, {run.method: [run]}, results["sets"], views, {})


def comparison_report(title: str, arms: Arms, comparison: Mapping[str, Any]) -> str:
    """Return the HTML report of a comparison."""
    sets = comparison["sets"]
    drawn = [plot for name, found in sets.items() for plot in plots.differences(name, found["differences"])]
    drawn += [plot for name, found in sets.items() for plot in plots.against_a_number(name, found["rows"])]
    note = (
        "Intervals take in both seeds and questions. Where one holds 0, the verdict gives the smallest true difference "
        "that would have been found four times in five. Rows in brackets are the baselines that all arms share."
    )
    scores = _Section("Scores", tables.comparison_tables(comparison), drawn, note)
    return _page(title, scores, arms, sets, {name: table_rows(arms, name) for name in sets}, comparison["failed"])


def _page(
    title: str,
    scores: _Section,
    arms: Arms,
    sets: Mapping[str, Any],
    views: Mapping[str, Mapping[str, Seeded]],
    failed: Mapping[str, str],
) -> str:
    rows = {name: found["rows"] for name, found in sets.items()}
    bands = " A line is the mean over seeds, and its band their range." if any(a[1:] for a in arms.values()) else ""
    sections = [
        scores,
        _Section(
            "Training", plots=plots.training(arms), note=f"A term's panel has its weight dashed, on the right.{bands}"
        ),
        _Section("Kinds of question", [table for name in rows for table in tables.slice_tables(name, rows[name])]),
        _Section(
            "Blame",
            [table for name in rows for table in tables.blame_tables(name, rows[name])],
            [plot for name in rows for plot in plots.blame(name, rows[name])],
            "A wrong answer is the planner's fault if the gold plan fixes it, the retriever's if the gold passages "
            "then do, and otherwise the reader's.",
        ),
        _Section(
            "Cost",
            [tables.cost_table(name, rows[name]) for name in rows],
            [plot for name in rows for plot in plots.against_tokens(name, rows[name])],
        ),
    ]
    environment = Environment(loader=FileSystemLoader(Path(__file__).parent), autoescape=True)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    shown = [section for section in sections if section.tables or section.plots]
    template = environment.get_template("page.html.j2")
    return template.render(title=title, sections=shown, failed=failed, episodes=browser_data(views))
