"""`report.html`: the result tables and the training curves, in one file that opens offline."""

import base64
import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from jinja2 import Template
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from apex.analysis.tables import result_tables

_PANELS = (
    ("warm_start", "Warm start: loss", ("loss", "val_loss")),
    ("executor", "Executor: loss", ("loss", "val_loss")),
    ("rl", "RL: reward (annealing lowers it, but not val)", ("reward", "val_score")),
    ("rl", "RL: reward terms", ("reward/",)),
    ("rl", "RL: weights", ("weight/",)),
    ("rl", "RL: sampling", ("entropy", "tied_groups", "kl")),
)


def render_report(title: str, results: Mapping[str, Any], metrics: Sequence[Mapping[str, Any]]) -> str:
    plots = {
        name: plot
        for stage, name, keys in _PANELS
        if (plot := _plot(name, keys, [line for line in metrics if line["stage"] == stage]))
    }
    template = Template(Path(__file__).with_name("report.html.j2").read_text(encoding="utf-8"), autoescape=True)
    return str(template.render(title=title, tables=result_tables(results), plots=plots))


def _plot(title: str, keys: Sequence[str], lines: Sequence[Mapping[str, Any]]) -> str | None:
    """A base64 SVG. A key that ends in a slash stands for all the keys under it."""
    present = dict.fromkeys(name for line in lines for name in line)
    names = [name for key in keys for name in present if name == key or (key.endswith("/") and name.startswith(key))]
    if not names:
        return None
    figure = Figure(figsize=(4.6, 3.0), layout="constrained")
    axes = figure.subplots()
    for name in names:
        steps, values = zip(*[(line["step"], line[name]) for line in lines if name in line], strict=True)
        axes.plot(
            steps, values, marker="o" if name.startswith("val") else None, label=name.split("/")[-1], lw=1.3, ms=4
        )
    axes.set(title=title, xlabel="step")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside lower center", ncols=4, frameon=False, fontsize="small")
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg", metadata={"Date": None})
    return base64.b64encode(buffer.getvalue()).decode()
