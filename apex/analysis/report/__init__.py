"""`report.html`, for a run or a comparison: one file that opens offline."""

from apex.analysis.report.page import comparison_report, run_report

__all__ = ["comparison_report", "run_report"]
