"""Runs: the run folder, the pipeline of stages, and the stages that the methods share.

`recipe` turns a config into a list of stages. `pipeline` runs those that are not yet done, and hands each a `Run`
with the data, the `RunFolder` and the `RunResources` that build agents and environments. `trained` uses a finished run.
"""

from apex.cluster.ray_runtime import local_ray

__all__ = ["local_ray"]
