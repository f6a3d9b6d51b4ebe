"""Retrievers. Each imports its library only when it is used.

`BM25`, `Pyserini` and `Dense` build an index of a corpus in a folder, and open it to search. `Hybrid`, `Reranked` and
`Unreliable` wrap other retrievers. `Http` asks a remote server, and `server` offers any retriever as one.
"""

from envs.retrieval.bm25 import BM25
from envs.retrieval.dense import Dense
from envs.retrieval.hybrid import Hybrid
from envs.retrieval.lucene import Pyserini
from envs.retrieval.remote import Http
from envs.retrieval.reranked import Reranked
from envs.retrieval.unreliable import Unreliable

__all__ = ["BM25", "Dense", "Http", "Hybrid", "Pyserini", "Reranked", "Unreliable"]
