"""Joint RL, as in Search-R1 and GlobalRAG: one model plans, searches and answers, and one reward trains all of it.

`stages` replaces the warm start, the executor's SFT and RL. In RL, `policy` samples every turn of an episode.
"""

from apex.methods.joint.policy import Joint
from apex.methods.joint.stages import JointTraining

__all__ = ["Joint", "JointTraining"]
