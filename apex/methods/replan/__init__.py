"""Replanning: write a whole plan and, when a step fails, write the rest again.

`stage` fine-tunes a copy of the trained planner on gold plans that are cut at a failed step. `agent` uses it.
"""

from apex.methods.replan.agent import Replan
from apex.methods.replan.stage import ReplannerSft

__all__ = ["Replan", "ReplannerSft"]
