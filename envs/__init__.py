"""The world that agents act in: data sets, retrievers and the search environment."""

from envs.environment import SearchEnvironment
from envs.pool import InlinePool, Pool
from envs.ray_pool import RayPool

__all__ = ["InlinePool", "Pool", "RayPool", "SearchEnvironment"]
