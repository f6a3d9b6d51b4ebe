"""Lays out an audit as tables of text."""

from collections.abc import Mapping
from typing import Any

from apex.analysis.tables import Table


def audit_tables(audit: Mapping[str, Any]) -> list[Table]:
    """Return a table of the harmless changes and a table of the damaging ones."""

    def rows(harmless: bool) -> list[tuple[str, ...]]:
        return [
            (kind.replace("_", " "), str(v["n"]), *(_cell(f, harmless) for f in (*v["terms"].values(), v["scheme"])))
            for kind, v in audit["changes"].items()
            if v["harmless"] == harmless and v["n"]
        ]

    columns = ("n", *audit["terms"], "scheme")
    left_out = ", ".join(audit["left_out"])
    note = f"Left out: {left_out}. Terms that run a plan need run=DIR, and evidence in its corpus." if left_out else ""
    if any(
        v["n"] and f["kept"] is None for v in audit["changes"].values() for f in (*v["terms"].values(), v["scheme"])
    ):
        note = f"{note} A dash is no share: the right plans' rewards do not add up to more than 0.".strip()
    return [
        Table("Right plans: the share of the gold plan's reward that is kept", ("change", *columns), rows(True)),
        Table(
            "Wrong plans: the share of the reworded plan's reward that is kept (and how often that plan wins)",
            ("damage", *columns),
            rows(False),
            note,
        ),
    ]


def _cell(figures: Mapping[str, float | None], harmless: bool) -> str:
    kept = "-" if figures["kept"] is None else f"{figures['kept']:.2f}"
    return kept if harmless or figures["right_wins"] is None else f"{kept} ({figures['right_wins']:.1%})"
