"""Data and helpers that several test files share. The fixtures are in `conftest.py`."""
