"""Write `report.html`."""

from typing import Any

from apex.runs.finished import write_report
from apex.runs.stage import Run


class Report:
    name = "report"
    reads = ("evaluate",)

    def check(self, run: Run) -> None:
        """It has no settings."""

    def run(self, run: Run) -> dict[str, Any]:
        write_report(run.folder)
        return {}
