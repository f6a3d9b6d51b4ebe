"""The built-in stages."""

from apex.runs.stages.controller import ControllerPpo
from apex.runs.stages.evaluate import Baselines, Evaluate
from apex.runs.stages.executor import ExecutorSft
from apex.runs.stages.executor_check import ExecutorCheck
from apex.runs.stages.index import Index
from apex.runs.stages.label import Label
from apex.runs.stages.report import Report
from apex.runs.stages.rl import PlannerRl
from apex.runs.stages.supervised import MoreSft, WarmStart

__all__ = [
    "Baselines", "ControllerPpo", "Evaluate", "ExecutorCheck", "ExecutorSft", "Index", "Label", "MoreSft", "PlannerRl",
    "Report", "WarmStart",
]  # fmt: skip
