"""Draws the figures at a column's width, as PDF and SVG."""

import io
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import accumulate, cycle
from textwrap import fill, shorten
from typing import Any

import matplotlib.style
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from apex.analysis.paper.curves import Curve
from apex.analysis.paper.scores import Score
from apex.analysis.tables import label

COLUMN_INCHES = 3.25
_STYLE: dict[str, Any] = {
    "font.size": 8,
    "axes.titlesize": 8,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "lines.linewidth": 1.2,
    "pdf.fonttype": 42,  # Many venues refuse the Type 3 fonts of the default.
    "svg.hashsalt": "apex",  # With no dates either, the same numbers give the same bytes.
    "text.parse_math": False,  # A name with two dollar signs stays text.
}
_UNDATED = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}
_DASHES = ("-", "--", "-.", ":")
"""They tell the arms apart in a print without colour."""
_BASELINE_COLOUR = "0.4"
_LINE_INCHES = 0.15
_LEGEND_CHARACTERS = 42
_TICK_CHARACTERS = 22
_MOST_MARKERS = 20


def main_result(stem: str, scores: Sequence[Score], colours: Mapping[str, str]) -> dict[str, bytes]:
    """Draw a panel for each set: each row's F1, in a band from its lowest seed to its highest, with its interval."""
    drawn = {score.set: score.metric for score in reversed(scores) if score.metric != "em"}
    sets = dict.fromkeys(score.set for score in scores)
    panels = {name: [s for s in scores if (s.set, s.metric) == (name, drawn[name])] for name in sets}
    ticks = {name: [fill(score.row, _TICK_CHARACTERS) for score in rows] for name, rows in panels.items()}
    sizes = {name: [0.5 + len(text.splitlines()) for text in texts] for name, texts in ticks.items()}
    heights = list(map(sum, sizes.values()))
    files: dict[str, bytes] = {}
    with _figure(stem, 0.45 * len(panels) + _LINE_INCHES * sum(heights), files) as figure:
        grid = figure.subplots(len(panels), squeeze=False, height_ratios=heights)
        for axes, (name, rows) in zip(grid[:, 0], panels.items(), strict=True):
            places = [end - size / 2 for end, size in zip(accumulate(sizes[name]), sizes[name], strict=True)]
            for place, score in zip(places, rows, strict=True):
                colour = colours.get(score.row, _BASELINE_COLOUR)
                axes.hlines(place, 100 * score.lowest_seed, 100 * score.highest_seed, colour, linewidth=8, alpha=0.3)
                if score.ci_low is not None and score.ci_high is not None:
                    axes.hlines(place, 100 * score.ci_low, 100 * score.ci_high, colour, linewidth=0.8)
                axes.plot(100 * score.mean, place, "o", color=colour, markersize=3.5)
            axes.set_yticks(places, ticks[name])
            axes.set_ylim(sum(sizes[name]), 0)
            axes.set_xlabel(fill(label(drawn[name]) + f" on {name}" * (name != "eval") + ", %", _TICK_CHARACTERS + 8))
            axes.grid(axis="x", color="0.9")
            axes.set_axisbelow(True)
    return files


def learning_curve(stem: str, curve: Curve, colours: Mapping[str, str]) -> dict[str, bytes]:
    """Draw each arm's mean over seeds, in a band from its lowest seed to its highest."""
    points = {arm: [point for point in curve.points if point.arm == arm] for arm in colours}
    panels = [arms for panel in curve.panels if (arms := [arm for arm in panel if points[arm]])]
    legend = {arm: fill(arm, _LEGEND_CHARACTERS) for arms in panels for arm in arms} if len(colours) > 1 else {}
    columns = 2 if all(len(text) <= _LEGEND_CHARACTERS // 2 - 4 for text in legend.values()) else 1
    legend_lines = sum(len(text.splitlines()) for text in legend.values()) / columns
    dashes, handles = dict(zip(colours, cycle(_DASHES))), {}
    files: dict[str, bytes] = {}
    with _figure(stem, 0.85 + 1.1 * len(panels) + _LINE_INCHES * legend_lines, files) as figure:
        grid = figure.subplots(len(panels), squeeze=False, sharex=True)
        for axes, arms in zip(grid[:, 0], panels, strict=True):
            for arm in arms:
                steps = [point.step for point in points[arm]]
                mean, low, high = (
                    [curve.scale * getattr(point, key) for point in points[arm]]
                    for key in ("mean", "lowest_seed", "highest_seed")
                )
                marker = "." if len(steps) <= _MOST_MARKERS else ""
                (handles[arm],) = axes.plot(steps, mean, dashes[arm], color=colours[arm], marker=marker)
                axes.fill_between(steps, low, high, color=colours[arm], alpha=0.18, linewidth=0)
            if panels[1:]:
                axes.set_title(shorten(", ".join(arms), _LEGEND_CHARACTERS, placeholder=" …"), loc="left")
            axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
        grid[-1, 0].set_xlabel(curve.x_label)
        (figure.supylabel if panels[1:] else grid[0, 0].set_ylabel)(curve.y_label, size="medium")
        if legend:
            figure.legend([handles[arm] for arm in legend], legend.values(), loc="outside upper center", ncols=columns)
    return files


@contextmanager
def _figure(stem: str, height: float, files: dict[str, bytes]) -> Iterator[Figure]:
    """Yield a figure to draw on, and then add it to `files` in each format. A user's own style plays no part."""
    with matplotlib.style.context(["default", _STYLE]):
        figure = Figure((COLUMN_INCHES, height), layout="constrained")
        yield figure
        for suffix, metadata in _UNDATED.items():
            buffer = io.BytesIO()
            figure.savefig(buffer, format=suffix, metadata=metadata)
            files[f"{stem}.{suffix}"] = buffer.getvalue()
            figure.set_layout_engine(None)  # The first format's layout serves the rest.
