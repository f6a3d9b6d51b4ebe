"""The built-in stages."""

from apex.runs.stages.evaluate import Evaluate
from apex.runs.stages.executor_check import ExecutorCheck
from apex.runs.stages.index import Index
from apex.runs.stages.report import Report
from apex.runs.stages.rl import PlannerRl
from apex.runs.stages.supervised import ExecutorSft, WarmStart

__all__ = ["Evaluate", "ExecutorCheck", "ExecutorSft", "Index", "PlannerRl", "Report", "WarmStart"]
