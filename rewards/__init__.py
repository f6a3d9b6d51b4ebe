"""Reward terms, plan matching and annealed mixtures."""

from rewards.answer import Answer
from rewards.format import Format
from rewards.matching import HungarianMatcher, StrictMatcher, SubgraphMatcher
from rewards.matching_f1 import MatchingF1
from rewards.plan_quality import PlanQuality
from rewards.schedules import Constant, Sigmoid
from rewards.scheme import Scheme, Weighted
from rewards.semantic import Semantic
from rewards.structure import Structure
from rewards.subgoal import Subgoal

__all__ = [
    "Answer", "Constant", "Format", "HungarianMatcher", "MatchingF1", "PlanQuality", "Scheme", "Semantic", "Sigmoid",
    "StrictMatcher", "Structure", "Subgoal", "SubgraphMatcher", "Weighted",
]  # fmt: skip
