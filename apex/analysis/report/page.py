"""Puts the report's sections together."""

import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader

from apex.analysis import tables
from apex.analysis.comparison import Seeded, table_rows
from apex.analysis.finished_run import Arms, FinishedRun
from apex.analysis.report import curves, episodes, glossary, outcome, plots, reward, rollouts
from apex.analysis.report.figure import Plot
from apex.analysis.tables import Table
from apex.analysis.trouble import troubles

_PHONE_COLUMNS = 38
"""About this many characters fit across a small phone."""


@dataclass(frozen=True)
class _Section:
    id: str
    title: str
    tables: Sequence[Table] = ()
    plots: Sequence[Plot] = ()
    note: str = ""


def run_report(title: str, run: FinishedRun, results: Mapping[str, Any]) -> str:
    """Return the HTML report of one finished run."""
    views = {
        name: {row: {run.seed: rows[row]} for row in sorted(rows, key=lambda row: row != run.method)}
        for name, rows in run.sets.items()
    }
    of_sets = tuple(f"{name}: " for name in run.sets)
    scores = sorted(tables.result_tables(results), key=lambda table: not table.title.startswith(of_sets))
    said = outcome.of_run(run, results)
    return _page(title, said, _Section("scores", "Scores", scores), {run.method: [run]}, results["sets"], views, {})


def unfinished_report(title: str, run: FinishedRun, stages: Mapping[str, Any]) -> str:
    """Return the HTML report of a run that is under way. `stages` are its manifest's."""
    return _page(title, outcome.of_unfinished(run, stages), _Section("scores", ""), {run.method: [run]}, {}, {}, {})


def comparison_report(title: str, arms: Arms, comparison: Mapping[str, Any]) -> str:
    """Return the HTML report of a comparison."""
    sets = comparison["sets"]
    drawn = [plot for name, found in sets.items() for plot in plots.differences(name, found["differences"])]
    for name, found in sets.items():
        drawn += plots.against_a_number(name, {arm: found["rows"][arm] for arm in arms})
    note = (
        "An arm is one recipe, run with several seeds. Rows in brackets are baselines. One that differs between the "
        "arms names those that it belongs to."
    )
    scores = _Section("scores", "Scores", tables.comparison_tables(comparison), drawn, note)
    views = {name: table_rows(arms, name) for name in sets}
    command = shlex.join(["apex", *comparison["command"]]) if comparison.get("command") else ""
    said = outcome.of_comparison(arms, comparison)
    return _page(title, said, scores, arms, sets, views, comparison["failed"], command)


def _page(
    title: str,
    said: Iterable[str],
    scores: _Section,
    arms: Arms,
    sets: Mapping[str, Any],
    views: Mapping[str, Mapping[str, Seeded]],
    failed: Mapping[str, str],
    command: str = "",
) -> str:
    several = sum(map(len, arms.values())) > 1
    runs = {f"{arm}, seed {run.seed}" if several else arm: run for arm, seeds in arms.items() for run in seeds}
    warnings = [f"{name} failed, and is left out: {reason}" for name, reason in failed.items()]
    for name, run in runs.items():
        flags = troubles([line for line in run.metrics if line["stage"] == "rl"]).values()
        warnings += [f"{name}: {text}" if several else text for text in (*flags, *run.warnings)]
    sections = [section for section in (scores, *_sections(arms, sets)) if section.tables or section.plots]
    data = {
        "plots": {section.id: list(map(asdict, section.plots)) for section in sections},
        "runs": rollouts.browser_data(runs),
        **episodes.browser_data(views, list(arms)),
    }
    environment = Environment(loader=FileSystemLoader(Path(__file__).parent), autoescape=True)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    plotly = (files("plotly") / "package_data" / "plotly.min.js").read_text(encoding="utf-8")
    return environment.get_template("page.html.j2").render(
        title=title,
        outcome=list(said),
        warnings=warnings,
        command=command,
        runs=runs,
        rewards=reward.explanations(arms),
        has_several_arms=len(arms) > 1,
        is_wide=_is_wide,
        sections=sections,
        explained=glossary.explained,
        data=data,
        plotly=plotly,
    )


def _is_wide(table: Table) -> bool:
    """Whether the table's lines are too long for a phone, where each row is then laid out as a card."""
    return sum(max(map(len, column)) + 2 for column in zip(table.header, *table.rows, strict=False)) > _PHONE_COLUMNS


def _sections(arms: Arms, sets: Mapping[str, Any]) -> list[_Section]:
    rows = {name: found["rows"] for name, found in sets.items()}
    how = "Point at a curve, or open its values, to see what each point rests on. Untick a series to hide it."
    bands = " A line is the mean over seeds, and its band their range." if any(a[1:] for a in arms.values()) else ""
    return [
        _Section("training", "Training", plots=curves.training(arms), note=how + bands),
        _Section("rollouts", "Rollouts", list(rollouts.wording_tables(arms)), list(rollouts.plan_lengths(arms))),
        _Section("kinds", "Kinds of question", [t for name in rows for t in tables.slice_tables(name, rows[name])]),
        _Section(
            "blame",
            "Blame",
            [table for name in rows for table in tables.blame_tables(name, rows[name])],
            [plot for name in rows for plot in plots.blame(name, rows[name])],
            "Each answer that is no exact match is traced to the parts that were at fault.",
        ),
        _Section(
            "cost",
            "Cost",
            [tables.cost_table(name, rows[name]) for name in rows],
            [plot for name in rows for plot in plots.against_tokens(name, rows[name])],
        ),
    ]
