"""A figure of the report, as the data from which Plotly draws it in the browser."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from html import escape
from statistics import fmean
from typing import Any

Trace = dict[str, Any]
_COLOURS = ("#1f5fae", "#d9730d", "#1d7a46", "#b4382a", "#7b52ab", "#8a6d1f", "#c2478f", "#168a96")
INK = "#1c2430"


@dataclass(frozen=True)
class Series:
    """Traces that share an entry in the legend, and are hidden together."""

    name: str
    colour: str
    traces: Sequence[Trace]


@dataclass(frozen=True)
class Plot:
    """One figure."""

    title: str
    series: Sequence[Series]
    layout: Mapping[str, Any] = field(default_factory=dict)
    note: str = ""


def colour(position: int) -> str:
    """Return the colour of the series at this position."""
    return _COLOURS[position % len(_COLOURS)]


def plain(text: str) -> str:
    """Return text that Plotly shows as it is. It would read some tags as markup."""
    return escape(text, quote=False)


def trace(x: Sequence[Any], y: Sequence[Any], tips: Sequence[str] = (), **style: Any) -> Trace:
    """Return a trace whose points show these texts on hover, if there are any."""
    hover = {"hovertext": list(map(plain, tips)), "hoverinfo": "text"} if tips else {"hoverinfo": "skip"}
    return {"x": list(x), "y": list(y), **hover, **style}


def line(
    name: str, ink: str, values: Mapping[Any, Sequence[float]], tips: Sequence[str], dash: str = "solid"
) -> Series:
    """Return a line through the mean of each point's values, on a band that shows their range."""
    x, points = list(values), list(values.values())
    style = {"mode": "lines+markers" if len(x) < 60 else "lines", "line": {"color": ink, "dash": dash, "width": 2}}
    traces = [trace(x, list(map(fmean, points)), tips, marker={"size": 5}, **style)]
    if any(own[1:] for own in points):
        outline = {"x": x + x[::-1], "y": [*map(min, points), *map(max, points[::-1])], "mode": "none"}
        traces.insert(0, outline | {"fill": "toself", "fillcolor": ink, "opacity": 0.15, "hoverinfo": "skip"})
    return Series(name, ink, traces)


def axis(title: str, **settings: Any) -> dict[str, Any]:
    """Return the settings of an axis with this title."""
    return {"title": {"text": plain(title)}, **settings}
