"""Faults that a run must survive, done to real processes. `experiments.checks.faults` and the tests share them."""
