"""The figures of the scores."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean
from typing import Any

from apex.analysis.blame import CULPRITS
from apex.analysis.report.figure import Plot, Series, axis, colour, line, plain, trace
from apex.analysis.tables import Rows, estimate_text, label, metrics_of, percent

_SWEPT_NUMBER = re.compile(r"(\S+)=(-?\d+(?:\.\d+)?(?:e-?\d+)?)(?!\S)")
_BLAME_COLOURS = ("#b4532a", "#d9a032", "#4a78b0", "#b0b6bf")


def differences(name: str, entries: Sequence[Mapping[str, Any]]) -> Iterator[Plot]:
    """Plot each family's differences with their intervals, in the set's first metric other than exact match."""
    drawn = [entry for entry in entries if entry["ci"] and entry["metric"] != "em"]
    drawn = [entry for entry in drawn if entry["metric"] == drawn[0]["metric"]]
    for family in dict.fromkeys(entry["family"] for entry in drawn):
        pairs, series = [entry for entry in drawn if entry["family"] == family], list[Series]()
        for row, entry in enumerate(pairs):
            tip = f"{entry['pair']}: {estimate_text({'gap': entry['difference'], 'gap_ci': entry['ci']}, 'gap', '+')}"
            style = {
                "marker": {"color": colour(row), "size": 8},
                "error_x": _bars(entry["difference"], entry["ci"], row),
            }
            series.append(
                Series(entry["pair"], colour(row), [trace([100 * entry["difference"]], [row], [tip], **style)])
            )
        layout = {
            "xaxis": axis("points", rangemode="tozero", zerolinecolor="#444"),
            "yaxis": {"visible": False, "range": [len(pairs) - 0.5, -0.5]},
            "height": 80 + 28 * len(pairs),
        }
        note = "A bar that crosses 0 is within noise."
        yield Plot(f"{name}: {label(drawn[0]['metric'])} {family}", series, layout, note)


def against_a_number(name: str, arms: Rows) -> Iterator[Plot]:
    """Plot the set's first metric against each swept key that has three numbers or more, as in a learning curve."""
    metric = next((metric for metric in metrics_of(arms) if metric != "em"), "")
    swept: dict[str, dict[str, dict[float, list[float]]]] = defaultdict(lambda: defaultdict(dict))
    for arm, found in arms.items():
        for match in _SWEPT_NUMBER.finditer(arm) if metric in found else ():
            rest = " ".join(arm.replace(match[0], "").split())
            swept[match[1]][rest][float(match[2])] = [100 * value for value in found[f"{metric}_by_seed"]]
    for key, curves in swept.items():
        if len(numbers := sorted({number for curve in curves.values() for number in curve})) < 3:
            continue
        series: list[Series] = []
        for rest, curve in ((rest, dict(sorted(curve.items()))) for rest, curve in curves.items()):
            tips = [f"{rest} {key}={x:g}: {fmean(y):.1f} ({len(y)} seeds)".strip() for x, y in curve.items()]
            series.append(line(rest, colour(len(series)), curve, tips))
        scale = "log" if 0 < 10 * numbers[0] <= numbers[-1] else "linear"
        yield Plot(f"{name}: {label(metric)} against {key}", series, {"xaxis": axis(key, type=scale, tickvals=numbers)})


def blame(name: str, rows: Rows) -> Iterator[Plot]:
    """Plot each row's share of wrong answers as a bar, split by the first culprit."""
    if not (shares := {row: found["blame"] for row, found in rows.items() if "blame" in found}):
        return
    series, places = [], list(range(len(shares)))
    for culprit, ink in zip(CULPRITS, _BLAME_COLOURS, strict=True):
        widths = [100 * share[culprit] for share in shares.values()]
        if culprit != "unknown" or any(widths):
            tips = [f"{row}, {culprit}: {percent(share[culprit])}% of questions" for row, share in shares.items()]
            bars = trace(widths, places, tips, type="bar", orientation="h", marker={"color": ink})
            series.append(Series(culprit, ink, [bars]))
    names = [plain(row if len(row) <= 24 else f"{row[:9]}…{row[-14:]}") for row in shares]
    layout = {
        "barmode": "stack",
        "xaxis": axis("percent of questions"),
        "yaxis": {"tickvals": places, "ticktext": names, "autorange": "reversed", "showgrid": False, "zeroline": False},
        "height": 80 + 32 * len(shares),
    }
    yield Plot(f"{name}: wrong answers, by blame", series, layout)


def against_tokens(name: str, rows: Rows) -> Iterator[Plot]:
    """Plot each row's F1 against the tokens that it spends on a question."""
    if len(drawn := {row: found for row, found in rows.items() if "f1" in found and found["tokens"]}) < 2:
        return
    series = []
    for place, (row, found) in enumerate(drawn.items()):
        tip = f"{row}: F1 {estimate_text(found, 'f1')}, {found['tokens']:.0f} tokens"
        style = {"marker": {"color": colour(place), "size": 8}, "error_y": _bars(found["f1"], found["f1_ci"], place)}
        series.append(Series(row, colour(place), [trace([found["tokens"]], [100 * found["f1"]], [tip], **style)]))
    layout = {"xaxis": axis("tokens per question", rangemode="tozero"), "yaxis": axis("F1")}
    yield Plot(f"{name}: F1 against tokens spent", series, layout, "The bars are 95% intervals.")


def _bars(value: float, interval: Sequence[float] | None, place: int) -> dict[str, Any]:
    low, high = interval or (value, value)
    sides = {"array": [100 * (high - value)], "arrayminus": [100 * (value - low)]}
    return {"type": "data", "symmetric": False, "color": colour(place), **sides}
