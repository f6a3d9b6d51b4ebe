"""Faults that a run must survive, done to real processes. `check_faults.py` and the tests share them."""
