"""`results.json` as tables of text, for the terminal and the report."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Table:
    title: str
    header: tuple[str, ...]
    rows: list[tuple[str, ...]]


def result_tables(results: Mapping[str, Any]) -> list[Table]:
    tables = [_executor_table(results["executor"])] if results.get("executor") else []
    for name, found in results["sets"].items():
        rows: list[tuple[str, ...]] = [
            (row, _estimate(v, "em"), _estimate(v, "f1"), _percent(v.get("plan_f1")), f"{v['tokens']:.0f}")
            for row, v in found["rows"].items()
        ]
        title = f"{name}: {found['n']} questions, in percent, with 95% intervals"
        tables.append(Table(title, ("row", "EM", "F1", "plan F1", "tokens"), rows))
        rows = [
            (pair, _estimate(v, "f1", "+"), _estimate(v, "plan_f1", "+")) for pair, v in found["differences"].items()
        ]
        if rows:
            tables.append(Table(f"{name}: paired differences", ("rows", "F1", "plan F1"), rows))
    return tables


def _executor_table(check: Mapping[str, Any]) -> Table:
    labels = {"before_one_search": "before SFT, one search", "before": "before SFT, whole loop", "after": "after SFT"}
    rows: list[tuple[str, ...]] = [
        (label, _percent(check[key]["f1"]), str(check[key]["misses"]), _percent(check[key]["recovered_share"]))
        for key, label in labels.items()
        if key in check
    ]
    return Table(f"executor: {check['steps']} gold steps of eval", ("executor", "F1", "misses", "recovered %"), rows)


def _percent(value: float | None, sign: str = "") -> str:
    return "-" if value is None else f"{100 * value:{sign}.1f}"


def _estimate(values: Mapping[str, Any], metric: str, sign: str = "") -> str:
    interval = values.get(f"{metric}_ci")
    bounds = f" [{_percent(interval[0], sign)}, {_percent(interval[1], sign)}]" if interval else ""
    return _percent(values.get(metric), sign) + bounds
