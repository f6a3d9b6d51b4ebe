"""Data sets, retrievers and the search environment that agents act in.

`datasets` gives questions and a corpus, and `retrieval` indexes and searches that corpus. `SearchEnvironment` turns
actions into tasks, and sends them to a `Pool` of workers that hold the executor and the retriever. `cache` keeps
answers on disk. `gym_env` and `multi_agent` are the interfaces for Gymnasium and RLlib.
"""

from envs.environment import SearchEnvironment
from envs.pool import InlinePool, Pool
from envs.ray_pool import RayPool

__all__ = ["InlinePool", "Pool", "RayPool", "SearchEnvironment"]
