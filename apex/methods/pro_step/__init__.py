"""PRO-Step (arXiv 2609.01658): a process reward model (PRM), tree search, and DPO on single steps.

`prm_stages` trains the `prm` on the `step_cases` that `step_labels` judges. `tree_stages` runs the `tree_search` with
it, and trains the planner on pairs of sibling steps.
"""

from apex.methods.pro_step.agents import BestOfN, ProStep
from apex.methods.pro_step.prm_stages import PrmTraining
from apex.methods.pro_step.stored_prm import StoredPrm
from apex.methods.pro_step.tree_stages import StepDpo, TreeSampling

__all__ = ["BestOfN", "PrmTraining", "ProStep", "StepDpo", "StoredPrm", "TreeSampling"]
