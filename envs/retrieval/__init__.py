"""Retrievers."""

from envs.retrieval.bm25 import BM25
from envs.retrieval.reranked import Reranked

__all__ = ["BM25", "Reranked"]
