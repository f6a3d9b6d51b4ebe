"""The last stage of a run."""

from typing import Any

from apex.runs.finished import write_report
from apex.runs.stage import Run


class Report:
    """A stage that writes `report.html`."""

    name = "report"
    reads = ("evaluate",)

    def check(self, run: Run) -> None:
        """Accept any input."""

    def run(self, run: Run) -> dict[str, Any]:
        write_report(run.folder)
        return {}
