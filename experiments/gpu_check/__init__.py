"""The parts of `check_gpu.py`, and what runs them."""
