"""Search-R1 (arXiv 2503.09516): one model reasons, searches and answers in one growing transcript.

`transcript` is the format, and `agent` samples it. `stages` replaces the warm start, the executor's SFT and RL.
"""

from apex.methods.search_r1.agent import SearchR1
from apex.methods.search_r1.stages import SearchR1Training

__all__ = ["SearchR1", "SearchR1Training"]
