"""What the `bench_*.py` commands are made of."""
