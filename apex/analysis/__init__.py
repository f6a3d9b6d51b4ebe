"""Metrics, intervals, tables and the HTML report."""
