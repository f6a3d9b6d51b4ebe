"""APEX-Searcher: hierarchical reinforcement learning for multi-hop question answering."""

__version__ = "0.2.0.dev0"
