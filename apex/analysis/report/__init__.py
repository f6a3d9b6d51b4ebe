"""Builds `report.html` for a run or a comparison, as one file that opens offline.

`page` fills a template with tables, the figures from `plots`, and the episode browser's data from `episodes`.
"""

from apex.analysis.report.page import comparison_report, run_report

__all__ = ["comparison_report", "run_report"]
