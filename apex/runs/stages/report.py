"""The last stage of a run."""

from typing import Any

from apex.runs.finished import write_report
from apex.runs.paper import PAPER, write_run_paper
from apex.runs.stage import Run


class Report:
    """A stage that writes `report.html`, and redraws the paper's figures if a shorter run has left some."""

    name = "report"
    reads = ("evaluate",)

    def check(self, run: Run) -> None:
        """Accept any input."""

    def run(self, run: Run) -> dict[str, Any]:
        write_report(run.folder)
        if (run.folder.path / PAPER).exists():
            write_run_paper(run.folder, {})
        return {}
