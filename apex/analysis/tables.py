"""Results as tables of text, for the terminal, the report and the exports."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from apex.analysis.blame import CULPRITS
from apex.analysis.ranking import RECALLS

Rows = Mapping[str, Mapping[str, Any]]
_SHARED = ("format", "method", "sets", "executor", "inputs", "planner_stage", "planner_unchanged")
"""The keys of `results.json` that no method's stage has added."""
_OTHER_DIFFERENCES = "What else differs between the arms"
_SLICES = {"by_hops": "hop count", "by_shape": "the gold plan's shape", "by_kind": "the data set's kinds"}


@dataclass(frozen=True)
class Table:
    """A titled table whose cells are already text."""

    title: str
    header: tuple[str, ...]
    rows: list[tuple[str, ...]]
    note: str = ""


def result_tables(results: Mapping[str, Any]) -> list[Table]:
    """Return the tables of one run's `results.json`."""
    tables = [_executor_table(results["executor"])] if results.get("executor") else []
    tables += [_stage_table(key, found) for key, found in results.items() if key not in _SHARED and found]
    for name, found in results["sets"].items():
        metrics = metrics_of(found["rows"])
        rows = [
            (
                row,
                *(estimate_text(v, m) if m in ("em", "f1") else percent(v.get(m)) for m in metrics),
                f"{v['tokens']:.0f}",
            )
            for row, v in found["rows"].items()
        ]
        title = f"{name}: {found['n']} questions, in percent, with 95% intervals"
        note = " ".join(filter(None, (_overlap_note(found, found.get("overlap")), _invalid_note(found))))
        tables.append(Table(title, ("row", *map(label, metrics), "tokens"), rows, note))
        metrics = [metric for metric in metrics if metric != "em"]
        if rows := [(pair, *(estimate_text(v, m, "+") for m in metrics)) for pair, v in found["differences"].items()]:
            tables.append(Table(f"{name}: paired differences", ("rows", *map(label, metrics)), rows))
        tables += _recall_tables(name, found["rows"])
        if "cache" in found:
            tables.append(_cache_table(name, found["cache"]))
    return tables + _overview(results["sets"])


def _overview(sets: Mapping[str, Any]) -> list[Table]:
    """Return one table of every row's F1 on every set, if there are several."""
    scored = {name: found["rows"] for name, found in sets.items() if "f1" in metrics_of(found["rows"])}
    names = dict.fromkeys(row for rows in scored.values() for row in rows)
    cells = [(row, *(estimate_text(rows.get(row, {}), "f1") for rows in scored.values())) for row in names]
    title = "F1 on every set, in percent, with 95% intervals"
    return [Table(title, ("row", *scored), cells)] if len(scored) > 1 else []


def _recall_tables(name: str, rows: Rows) -> list[Table]:
    cells = [(row, *(percent(found[key]) for key in RECALLS)) for row, found in rows.items() if RECALLS[0] in found]
    header = ("row", *(key.replace("_", " ") for key in RECALLS))
    return [Table(f"{name}: recall of the supporting passages, in percent", header, cells)] if cells else []


def comparison_tables(comparison: Mapping[str, Any]) -> list[Table]:
    """Return, for each eval set, a table of the arms' means and tables of their differences."""
    tables = []
    for name, found in comparison["sets"].items():
        metrics = [metric for metric in metrics_of(found["rows"]) if metric != "em"]
        rows = [
            (
                arm,
                *(estimate_text(v, metric) for metric in metrics),
                " ".join(map(percent, v.get(f"{metrics[0]}_by_seed", ()))),
                f"{seconds:.0f}" if (seconds := comparison["training_seconds"].get(arm)) else "-",
            )
            for arm, v in found["rows"].items()
            if metrics
        ]
        header = ("arm", *map(label, metrics), f"{label(metrics[0])} by seed" if metrics else "", "training, s")
        overlaps = [f"{arm}: {_overlap_note(found, n)}" for arm, n in found.get("overlap", {}).items() if n]
        note = " ".join([*overlaps, *_cautions(comparison, found["rows"])])
        tables.append(Table(f"{name}: {found['n']} questions, in percent, with 95% intervals", header, rows, note))
        for metric in metrics:
            tables += _difference_tables(name, metric, [d for d in found["differences"] if d["metric"] == metric])
    differing = comparison.get("other_differences") or {}
    cells: list[tuple[str, ...]] = [
        ("" if place else key, value, ", ".join(arms))
        for key, values in differing.items()
        for place, (value, arms) in enumerate(values.items())
    ]
    return tables + ([Table(_OTHER_DIFFERENCES, ("what", "value", "arms"), cells)] if cells else [])


def _overlap_note(eval_set: Mapping[str, Any], count: int | None) -> str:
    shared = f"{count} of the {eval_set['n']} questions overlap the training data, in wording or in a step"
    return f"{shared}, so the scores may be too high." if count else ""


def _invalid_note(eval_set: Mapping[str, Any]) -> str:
    counts = {row: round((1 - v["format_rate"]) * eval_set["n"]) for row, v in eval_set["rows"].items()}
    listed = ", ".join(f"{count} in {row}" for row, count in counts.items() if count)
    return f"Questions with no valid plan: {listed}." if listed else ""


def _cautions(comparison: Mapping[str, Any], rows: Rows) -> Iterator[str]:
    seeds = {tuple(row["seeds"]) for row in rows.values()}
    if min(map(len, seeds)) == 1:
        yield "With one seed, an interval takes in the questions alone: another seed may disagree."
    elif min(map(len, seeds)) == 2:
        yield "Two seeds may agree by luck, and their intervals are then too narrow."
    if len(seeds) > 1:
        yield "The arms' seeds differ: a difference uses as many as the smaller arm has, those in common first."
    if differing := list(comparison.get("other_differences") or ()):
        more = f" and {len(differing) - 3} more" if differing[3:] else ""
        yield f"The arms also differ in {', '.join(differing[:3])}{more}; the last table has the values."
    elif "other_differences" in comparison and len(comparison["arms"]) > 1:
        yield "Nothing differs between the arms but what their names show."
    if failed := comparison.get("failed"):
        yield f"Failed, and left out: {', '.join(failed)}."
    if (baseline := comparison.get("baseline")) and baseline not in rows:
        yield f"The baseline, {baseline}, has no finished run, so every pair is compared."


def _difference_tables(name: str, metric: str, differences: Sequence[Mapping[str, Any]]) -> Iterator[Table]:
    for family in dict.fromkeys(entry["family"] for entry in differences):
        rows: list[tuple[str, ...]] = [
            (d["pair"], str(d["seeds"]), percent(d["difference"], "+") + _bounds(d["ci"], "+"), verdict(d))
            for d in differences
            if d["family"] == family
        ]
        corrected = f", corrected for {len(rows)} comparisons" if len(rows) > 1 else ""
        yield Table(f"{name}: {label(metric)} {family}{corrected}", ("pair", "seeds", "difference", "verdict"), rows)


def verdict(difference: Mapping[str, Any]) -> str:
    """Say in words whether a difference is better, worse, or too small to tell."""
    if difference["differs"]:
        return "better" if (difference["difference"] > 0) != (difference["metric"] == "lucky") else "worse"
    if difference["detectable"] is None:
        return "cannot tell: the questions are one group"
    if not difference["detectable"]:
        return "cannot tell: every score is the same"
    return f"cannot tell; could detect {percent(difference['detectable'])}"


def slice_tables(name: str, rows: Rows) -> list[Table]:
    """Return tables of the set's first metric other than exact match, by hop count, plan shape and kind."""
    tables = []
    for metric in [metric for metric in metrics_of(rows) if metric != "em"][:1]:
        for key, title in _SLICES.items():
            if counts := {part: v["n"] for part, v in next(iter(rows.values()))[key].items()}:
                cells = [(row, *(percent(v[key].get(p, {}).get(metric)) for p in counts)) for row, v in rows.items()]
                header = ("", *(f"{part} (n={count})" for part, count in counts.items()))
                tables.append(Table(f"{name}: {label(metric)} by {title}", header, cells))
    return tables


def blame_tables(name: str, rows: Rows) -> list[Table]:
    """Return the table of each row's wrong answers by culprit, or no table if no row has blame."""
    blamed = {row: v["blame"] for row, v in rows.items() if "blame" in v}
    culprits = [c for c in CULPRITS if c != "unknown" or any(shares[c] for shares in blamed.values())]
    several = any(rows[row].get("several_faults") for row in blamed)
    cells = [
        (row, *(percent(shares[c]) for c in culprits), *[percent(rows[row].get("several_faults"))] * several)
        for row, shares in blamed.items()
    ]
    header = ("", *culprits, *["several"] * several)
    return [Table(f"{name}: blame for wrong answers, in percent of questions", header, cells)] if cells else []


def cost_table(name: str, rows: Rows) -> Table:
    """Return the table of each row's cost per question."""
    cells: list[tuple[str, ...]] = [
        (row, f"{v['calls']:.1f}", f"{v['searches']:.1f}", f"{v['tokens']:.0f}", percent(v["format_rate"]))
        for row, v in rows.items()
    ]
    header = ("", "model calls", "searches", "tokens", "valid plans, %")
    return Table(f"{name}: cost per question, as if nothing were remembered", header, cells)


def _executor_table(check: Mapping[str, Any]) -> Table:
    labels = {"before_one_search": "before SFT, one search", "before": "before SFT, whole loop", "after": "after SFT"}
    rows: list[tuple[str, ...]] = [
        (text, percent(check[key]["f1"]), str(check[key]["misses"]), percent(check[key]["recovered_share"]))
        for key, text in labels.items()
        if key in check
    ]
    return Table(f"executor: {check['steps']} gold steps of eval", ("executor", "F1", "misses", "recovered %"), rows)


def _stage_table(name: str, found: Mapping[str, Any]) -> Table:
    """Lay out what a stage has measured: numbers, and rows of numbers, which may stand together under one key."""
    groups = [value for value in found.values() if isinstance(value, Mapping)]
    nested = len(groups) == 1 and all(isinstance(row, Mapping) for row in groups[0].values())
    rows = groups[0] if nested else {key: value for key, value in found.items() if isinstance(value, Mapping)}
    columns = list(dict.fromkeys(key for row in rows.values() for key in row if not key.endswith("_ci")))
    cells = [(label(key), *(_cell(row, column) for column in columns)) for key, row in rows.items()]
    totals = [f"{label(key)} {_cell(found, key)}" for key, value in found.items() if not isinstance(value, Mapping)]
    return Table(f"{name}: {', '.join([*totals, 'shares in percent'])}", ("", *map(label, columns)), cells)


def _cell(row: Mapping[str, Any], key: str) -> str:
    value = row.get(key)
    if key == "seconds" and isinstance(value, float):
        return f"{value:.3g}"
    return estimate_text(row, key) if value is None or isinstance(value, float) else str(value)


def _cache_table(name: str, counts: Mapping[str, Any]) -> Table:
    def share(part: int | None, whole: int) -> str:
        return "-" if part is None or not whole else f"{part} ({percent(part / whole)}%)"

    rows: list[tuple[str, ...]] = [
        (
            kind,
            share(v["hits"], counts["lookups"]),
            share(v["wrong"], v["hits"]),
            share(v["saved_calls"], counts["calls"]),
        )
        for kind, v in ((kind, counts[kind]) for kind in ("exact", "semantic"))
    ]
    title = f"{name}: the cache, over {counts['lookups']} steps and {counts['calls']} executor calls"
    note = (
        f"The same-question judge made {counts['judge_calls']} calls. {counts['stale']} entries had a changed passage."
    )
    if found := counts.get("calibration"):
        note += (
            f" Semantic hits need a probability of {found['threshold']:.3f}, at which {found['wrong']} of "
            f"{found['hits']} were wrong on val."
            if found["threshold"] is not None
            else " Only exact hits were served: no threshold was shown on val to make semantic hits safe."
        )
    return Table(title, ("", "hits", "wrong hits", "calls saved"), rows, note)


def metrics_of(rows: Rows) -> list[str]:
    """Return the metrics for which some row has an interval."""
    return list(dict.fromkeys(key for row in rows.values() for key in row if f"{key}_ci" in row))


def label(metric: str) -> str:
    """Return a metric's name as a heading."""
    return " ".join(word.upper() if word in ("em", "f1") else word for word in metric.split("_"))


def percent(value: float | None, sign: str = "") -> str:
    """Format a share in percent, or None as a dash. `sign` is a format's sign option, such as `+`."""
    return "-" if value is None else f"{100 * value:{sign}z.1f}"


def estimate_text(values: Mapping[str, Any], metric: str, sign: str = "") -> str:
    """Format a metric in percent, followed by its interval if it has one."""
    return percent(values.get(metric), sign) + _bounds(values.get(f"{metric}_ci"), sign)


def _bounds(interval: Sequence[float] | None, sign: str) -> str:
    return f" [{percent(interval[0], sign)}, {percent(interval[1], sign)}]" if interval else ""
