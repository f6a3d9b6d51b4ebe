"""Builds `report.html` for a run or a comparison, as one file that opens offline.

`page` fills a template with the `outcome` in words, with tables whose columns `glossary` explains, with the figures of
`plots` and `curves`, and with the data of the two browsers, from `episodes` and `rollouts`.
`reward` defines the reward and the algorithm, and `advantages` works each advantage out. The scripts draw the
figures and the browsers.
"""

from apex.analysis.report.page import comparison_report, run_report, unfinished_report

__all__ = ["comparison_report", "run_report", "unfinished_report"]
