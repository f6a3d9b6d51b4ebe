"""Runs: config, the run folder, stages, and the Ray runtime."""

from apex.runs.ray_runtime import local_ray

__all__ = ["local_ray"]
