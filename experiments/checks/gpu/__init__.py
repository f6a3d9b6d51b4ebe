"""The parts of `experiments.checks.gpu`, and what runs them."""
