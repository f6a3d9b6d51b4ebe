"""The report's figures, as SVG."""

import base64
import io
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import cycle
from statistics import fmean
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from apex.analysis.blame import CULPRITS
from apex.analysis.comparison import Arms, FinishedRun
from apex.analysis.tables import Rows, label, metrics_of

_STYLE: Any = {
    "text.parse_math": False,  # A $ in a name stays text.
    "svg.fonttype": "none",
    "svg.hashsalt": "",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
}
_CURVES = (
    ("rl", "reward", "RL: total reward, which annealing lowers"),
    ("rl", "val_score", "RL: reward on val, under the weights of step 0"),
    ("rl", "val_reward/answer", "RL: the answer term on val"),
    ("rl", "format_rate", "RL: valid plans"),
    ("rl", "entropy", "RL: entropy per token"),
    ("rl", "tied_groups", "RL: groups that taught nothing"),
    ("rl", "kl", "RL: KL from the warm start"),
    ("more_sft", "loss", "More SFT: loss"),
    ("warm_start", "loss", "Warm start: loss"),
    ("warm_start", "val_score", "Warm start: token accuracy on val"),
    ("executor", "loss", "Executor: loss"),
    ("controller", "reward", "Search controller: reward"),
)
_BOOKKEEPING = ("stage", "step", "seconds", "tokens", "learning_rate", "grad_norm", "skipped_updates")
"""Every other metric of a stage that `_CURVES` does not list gets a curve."""
_SWEPT_NUMBER = re.compile(r"(\S+)=(-?\d+(?:\.\d+)?(?:e-?\d+)?)(?!\S)")
_BLAME_COLOURS = ("#b4532a", "#d9a032", "#4a78b0", "#b0b6bf")
Curve = dict[int, list[float]]
"""Each seed's value of a metric, by step."""


@dataclass
class Plot:
    """One figure of the report."""

    title: str
    svg: str = ""
    """The picture, in base64."""


def training(arms: Arms) -> list[Plot]:
    """Plot the training curves: each reward term with its weight, and then each stage's metrics."""
    lines = (line for runs in arms.values() for run in runs for line in run.metrics)
    logged = dict.fromkeys((line["stage"], key) for line in lines for key in line)
    terms = dict.fromkeys(key.removeprefix("reward/") for _, key in logged if key.startswith("reward/"))
    panels = [_panel(arms, "rl", f"reward/{term}", f"Reward term: {term}", f"weight/{term}") for term in terms]
    known = {stage for stage, _, _ in _CURVES}
    others = [(s, key, f"{label(s)}: {label(key)}") for s, key in logged if s not in known and key not in _BOOKKEEPING]
    return list(filter(None, (*panels, *(_panel(arms, *curve) for curve in (*_CURVES, *others)))))


def _panel(arms: Arms, stage: str, key: str, title: str, weight: str = "") -> Plot | None:
    curves = {arm: curve for arm, runs in arms.items() if (curve := _curve(runs, stage, key))}
    if not curves or (key == "kl" and not any(any(v) for curve in curves.values() for v in curve.values())):
        return None
    shared = len(curves) == len(arms) and all(curve == next(iter(curves.values())) for curve in curves.values())
    with _drawing(title, 4.6, 2.7 + (0 if shared else 0.1 * len(curves))) as (plot, axes):
        right, lines = axes.twinx() if weight else None, []
        for arm, curve in list(curves.items())[: 1 if shared else None]:
            colour = "#44506a" if shared else f"C{list(arms).index(arm)}"
            lines.append(_band(axes, curve, colour))
            if right:
                weights = _curve(arms[arm], stage, weight)
                right.plot(list(weights), list(map(fmean, weights.values())), "--", color=colour, lw=0.9)
        if right:
            right.spines["right"].set_visible(True)
            right.set(ylabel="weight", ylim=np.array([min(0, right.dataLim.y0), max(0, right.dataLim.y1)]) * 1.05)
        axes.set(xlabel="step")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        if not shared:
            columns = max(1, 56 // (max(map(len, _short(curves))) + 6))
            axes.figure.legend(lines, _short(curves), loc="outside lower center", ncols=columns, frameon=False)
    return plot


def _curve(runs: Sequence[FinishedRun], stage: str, key: str) -> Curve:
    curve = defaultdict(list)
    for line in (line for run in runs for line in run.metrics):
        if line["stage"] == stage and line.get(key) is not None:
            curve[line["step"]].append(line[key])
    return dict(sorted(curve.items()))


def differences(name: str, entries: Sequence[Mapping[str, Any]]) -> Iterator[Plot]:
    """Plot each family's differences with their intervals, in the set's first metric other than exact match."""
    drawn = [entry for entry in entries if entry["ci"] and entry["metric"] != "em"]
    drawn = [entry for entry in drawn if entry["metric"] == drawn[0]["metric"]]
    for family in dict.fromkeys(entry["family"] for entry in drawn):
        pairs = [entry for entry in drawn if entry["family"] == family]
        with _drawing(f"{name}: {label(drawn[0]['metric'])} {family}", 4.6, 1 + 0.24 * len(pairs)) as (plot, axes):
            axes.axvline(0, color="#888", lw=0.8)
            for row, entry in enumerate(pairs):
                colour = "#1f5fae" if entry["differs"] else "#8a93a1"
                axes.plot(100 * np.array(entry["ci"]), [row, row], color=colour)
                axes.plot(100 * entry["difference"], row, "o", color=colour, ms=4)
            names, unit = pair_labels([entry["pair"] for entry in pairs])
            axes.set_yticks(range(len(pairs)), names)
            axes.set(ylim=(len(pairs) - 0.5, -0.5))
            axes.figure.supxlabel(unit, x=0.98, ha="right", fontsize=9)  # Long rows leave the axis too narrow for it.
        yield plot


def pair_labels(pairs: Sequence[str]) -> tuple[list[str], str]:
    """Return the rows' labels and the axis's. A side that all pairs share goes on the axis, so long names differ."""
    firsts, _, seconds = zip(*(pair.rpartition(" - ") for pair in pairs), strict=True)
    if len(set(seconds)) > 1:
        return _short(pairs), "points"
    return _short(firsts), f"points above\n{_short(seconds)[0]}"


def against_a_number(name: str, arms: Rows) -> Iterator[Plot]:
    """Plot the set's first metric against each swept key that has three numbers or more, as in a learning curve."""
    metric = next((metric for metric in metrics_of(arms) if metric != "em"), "")
    swept: dict[str, dict[str, dict[float, Mapping[str, Any]]]] = defaultdict(lambda: defaultdict(dict))
    for arm, found in arms.items():
        for match in _SWEPT_NUMBER.finditer(arm) if metric in found else ():
            swept[match[1]][" ".join(arm.replace(match[0], "").split())][float(match[2])] = found
    for key, curves in swept.items():
        if len(numbers := sorted({number for curve in curves.values() for number in curve})) < 3:
            continue
        with _drawing(f"{name}: {label(metric)} against {key}", 4.6, 3.0) as (plot, axes):
            lines: list[Line2D] = []
            for curve in (dict(sorted(curve.items())) for curve in curves.values()):
                seeds = [100 * np.array(found[f"{metric}_by_seed"]) for found in curve.values()]
                lines.append(_band(axes, dict(zip(curve, map(list, seeds), strict=True)), f"C{len(lines)}"))
            axes.set(xlabel=key, xscale="log" if 0 < 10 * numbers[0] <= numbers[-1] else "linear")
            axes.set_xticks(numbers, [f"{number:g}" for number in numbers])
            axes.minorticks_off()
            if len(curves) > 1:
                axes.legend(lines, _short(curves), frameon=False)
        yield plot


def _band(axes: Axes, curve: Mapping[Any, list[float]], colour: str) -> Line2D:
    """Draw the mean over seeds as a line, on a band that shows their range."""
    values = list(curve.values())
    axes.fill_between(list(curve), list(map(min, values)), list(map(max, values)), color=colour, alpha=0.13, lw=0)
    return axes.plot(list(curve), list(map(fmean, values)), "o-" if len(curve) < 12 else "-", c=colour, ms=3)[0]


def blame(name: str, rows: Rows) -> Iterator[Plot]:
    """Plot each row's share of wrong answers as a bar, split by culprit."""
    if not (shares := {row: found["blame"] for row, found in rows.items() if "blame" in found}):
        return
    with _drawing(f"{name}: wrong answers, by blame", 4.6, 1.4 + 0.24 * len(shares)) as (plot, axes):
        left = np.zeros(len(shares))
        for culprit, colour in zip(CULPRITS, _BLAME_COLOURS, strict=True):
            widths = 100 * np.array([share[culprit] for share in shares.values()])
            if culprit != "unknown" or widths.any():
                axes.barh(range(len(shares)), widths, left=left, color=colour, label=culprit)
            left += widths
        axes.set_yticks(range(len(shares)), _short(shares))
        axes.set(ylim=(len(shares) - 0.5, -0.5), xlabel="percent of questions")
        axes.figure.legend(loc="outside lower center", ncols=4, frameon=False)
    yield plot


def against_tokens(name: str, rows: Rows) -> Iterator[Plot]:
    """Plot each row's F1 against the tokens that it spends on a question."""
    if len(drawn := {row: found for row, found in rows.items() if "f1" in found and found["tokens"]}) < 2:
        return
    columns = max(1, 56 // (max(map(len, _short(drawn))) + 6))
    with _drawing(f"{name}: F1 against tokens spent", 4.6, 2.8 + 0.18 * len(drawn) / columns) as (plot, axes):
        points = []
        for found, marker in zip(drawn.values(), cycle("osD^vP"), strict=False):
            points += axes.plot(found["tokens"], 100 * found["f1"], marker, ms=5)
            if found["f1_ci"]:
                axes.vlines(found["tokens"], *100 * np.array(found["f1_ci"]), color=points[-1].get_color(), lw=0.9)
        axes.set(xlabel="tokens per question", ylabel="F1", xlim=(0, None))
        axes.figure.legend(points, _short(drawn), loc="outside lower center", ncols=columns, frameon=False)
    yield plot


def _short(names: Iterable[str]) -> list[str]:
    """Shorten long names for a plot. The tables have them in full."""
    return [name if len(name) <= 48 else f"{name[:23]}…{name[-24:]}" for name in names]


@contextmanager
def _drawing(title: str, width: float, height: float) -> Iterator[tuple[Plot, Axes]]:
    """Yield a plot and the axes to draw on. The plot gets its picture when the block ends."""
    with matplotlib.rc_context(_STYLE):
        plot, figure = Plot(title), Figure(figsize=(width, height), layout="constrained")
        figure.suptitle(title, x=0.02, ha="left", fontsize=10)
        yield plot, figure.subplots()
        buffer = io.BytesIO()
        figure.savefig(buffer, format="svg", metadata={"Date": None, "Creator": None})
    plot.svg = base64.b64encode(buffer.getvalue()).decode()
