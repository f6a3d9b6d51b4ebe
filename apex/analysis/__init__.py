"""Metrics, intervals, tables and the HTML report.

`predictions` turns episodes into JSON lines. `metrics` summarises one run's lines, and `comparison` those of several
runs. `tables` lays the numbers out as text, which `report` and `exports` write. `paper` makes a paper's main table
and figures. `blame` finds the cause of each wrong answer, and `audit` tests what a reward pays for.
"""
