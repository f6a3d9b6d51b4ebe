"""The main table and the figures of a paper, from a run or a comparison.

`scores` and `curves` gather the numbers, which go into the CSV files as they are. `table` and `figures` lay them out.
"""

from collections.abc import Mapping
from typing import Any

from apex.analysis import exports
from apex.analysis.finished_run import Arms
from apex.analysis.paper import figures, table
from apex.analysis.paper.curves import Point, learning_curves
from apex.analysis.paper.scores import Score, main_scores, row_order


def paper_files(arms: Arms, sets: Mapping[str, Any], names: Mapping[str, str]) -> dict[str, str | bytes]:
    """Return each file's content by name.

    `sets` is that key of `results.json` or `comparison.json`. `names` renames rows, and an empty name leaves one out.
    """
    labels = {row: label for row in row_order(arms, sets) if (label := names.get(row, row))}
    named = {labels[arm]: runs for arm, runs in arms.items() if arm in labels}
    colours = {arm: f"C{position}" for position, arm in enumerate(named)}
    files: dict[str, str | bytes] = {}
    if scores := main_scores(arms, sets, labels):
        caption = table.caption(scores, named)
        files |= {"table.md": table.markdown(scores, caption), "table.tex": table.latex(scores, caption)}
        files |= figures.main_result("result", scores, colours) | {
            "result.csv": exports.csv_text(Score._fields, scores)
        }
    for curve in learning_curves(named):
        stem = f"curve_{curve.name}"
        files |= figures.learning_curve(stem, curve, colours)
        files[f"{stem}.csv"] = exports.csv_text(Point._fields, curve.points)
    return files
