"""Write `report.html`."""

from typing import Any

from apex.core.storage import read_versioned, write_text
from apex.runs.folder import FORMAT
from apex.runs.pipeline import Run


class Report:
    name = "report"
    reads = ("evaluate",)

    def check(self, run: Run) -> None:
        """It has no settings."""

    def run(self, run: Run) -> dict[str, Any]:
        from apex.analysis.report import render_report

        page = render_report(
            run.folder.path.name, read_versioned(run.folder.results, FORMAT), run.folder.read_metrics()
        )
        write_text(run.folder.path / "report.html", page)
        return {}
