"""CoRAG (arXiv 2501.14342): a stepwise planner that learns from chains sampled with final answers alone.

`stages` samples chains by `rejection` and fine-tunes the reader and the planner on the best. `agent` decodes.
"""

from apex.methods.corag.agent import CoRag
from apex.methods.corag.stages import CoRagTraining

__all__ = ["CoRag", "CoRagTraining"]
