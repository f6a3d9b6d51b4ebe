"""DecisionRank (arXiv 2610.42128): a listwise reranker that ranks in one forward pass.

`stages` fine-tunes a generative teacher, and distils it into the student by `training`.
Both rerank as `listwise` sieves.
"""

from apex.methods.decision_rank.listwise import DecisionRank, GenerativeRank
from apex.methods.decision_rank.stages import RankerTraining

__all__ = ["DecisionRank", "GenerativeRank", "RankerTraining"]
