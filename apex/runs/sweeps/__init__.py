"""The work behind `apex compare`.

`grid` expands a command into runs, `sweep` and `jobs` train them, and `comparison` writes the tables and the report.
"""
