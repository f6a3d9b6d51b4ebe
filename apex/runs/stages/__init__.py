"""The built-in stages, and what one of your own must meet."""

from apex.runs.pipeline import Run, Stage
from apex.runs.stages.controller import ControllerPpo
from apex.runs.stages.corag import ChainSampling, ChainSft, ReaderChainSft, WarmReader
from apex.runs.stages.decider import DeciderSft
from apex.runs.stages.evaluate import Baselines, Evaluate
from apex.runs.stages.executor import ExecutorSft
from apex.runs.stages.executor_check import ExecutorCheck
from apex.runs.stages.index import Index
from apex.runs.stages.joint import JointWarmStart
from apex.runs.stages.label import Label
from apex.runs.stages.prm import PrmCheck, PrmSft
from apex.runs.stages.pro_step import StepDpo, TreeSampling
from apex.runs.stages.ranking import RankerCheck, RankerSft, RankTeacherSft
from apex.runs.stages.replanner import ReplannerSft
from apex.runs.stages.report import Report
from apex.runs.stages.rl import PlannerRl
from apex.runs.stages.stepwise import StepwiseWarmStart
from apex.runs.stages.warm_start import MoreSft, WarmStart

__all__ = [
    "Baselines", "ChainSampling", "ChainSft", "ControllerPpo", "DeciderSft", "Evaluate", "ExecutorCheck", "ExecutorSft",
    "Index", "JointWarmStart", "Label", "MoreSft", "PlannerRl", "PrmCheck", "PrmSft", "RankTeacherSft", "RankerCheck",
    "RankerSft", "ReaderChainSft", "ReplannerSft", "Report", "Run", "Stage", "StepDpo", "StepwiseWarmStart",
    "TreeSampling", "WarmReader", "WarmStart",
]  # fmt: skip
