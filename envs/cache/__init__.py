"""Answers to sub-questions, kept on disk across questions, processes and runs."""

from envs.cache.environment import CachedEnvironment
from envs.cache.semantic import SemanticMatch

__all__ = ["CachedEnvironment", "SemanticMatch"]
