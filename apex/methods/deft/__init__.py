"""DeFT-RAG (arXiv 2610.37826): a small decision model judges relevance, sufficiency, stopping and repeats.

`stage` trains the `decider` on `labels` from gold data, and calibrates it. The `agent`, the `sieve` and the
`semantic_cache` then ask it.
"""

from apex.methods.deft.agent import DeFt
from apex.methods.deft.semantic_cache import SemanticCache
from apex.methods.deft.sieve import RelevanceSieve
from apex.methods.deft.stage import DeciderSft

__all__ = ["DeFt", "DeciderSft", "RelevanceSieve", "SemanticCache"]
