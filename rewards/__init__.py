"""Reward terms, plan matching and annealed mixtures.

A term scores episodes against their examples. Terms that judge a plan first have a `Matcher` pair its steps with the
gold plan's. A `Scheme` sums named terms, each `Weighted` by a number and a `Schedule`.
"""

from rewards.answer import Answer
from rewards.answer_gain import AnswerGain
from rewards.format import Format
from rewards.gold_rank import GoldRank
from rewards.isolated import IsolatedCredit
from rewards.judge import Judge
from rewards.matching import HungarianMatcher, Match, Matcher, Matching, StrictMatcher, SubgraphMatcher
from rewards.matching_f1 import MatchingF1
from rewards.meaning import MeaningMatcher
from rewards.plan_quality import PlanQuality
from rewards.process import Process
from rewards.schedules import Constant, Cosine, Linear, Schedule, Sigmoid
from rewards.scheme import Scheme, Weighted
from rewards.semantic import Semantic
from rewards.structure import Structure
from rewards.subgoal import Subgoal
from rewards.support_recall import SupportRecall
from rewards.thrift import Thrift

__all__ = [
    "Answer", "Constant", "Cosine", "Format", "HungarianMatcher", "IsolatedCredit", "Judge", "Linear", "Match",
    "Matcher", "Matching", "MatchingF1", "MeaningMatcher", "PlanQuality", "Process", "Schedule", "Scheme", "Semantic",
    "Sigmoid", "StrictMatcher", "Structure", "Subgoal", "SubgraphMatcher", "SupportRecall", "Thrift", "Weighted",
    "AnswerGain", "GoldRank",
]  # fmt: skip
