"""Studies, benchmarks and checks. Run one from the root of a clone, as `python -m experiments.FOLDER.NAME`."""
