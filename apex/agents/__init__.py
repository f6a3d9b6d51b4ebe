"""The planner, the executor, and the answering methods built from them."""

from apex.agents.controller import LearnedController
from apex.agents.execution import Overrides, execute
from apex.agents.executor import SearchExecutor
from apex.agents.gold_plan import GoldPlan
from apex.agents.method import Kit, Method
from apex.agents.plan_first import PlanFirst
from apex.agents.planner import Planner, PlannerSettings
from apex.agents.prompts import ExecutorPrompts
from apex.agents.search import ExecutorSettings
from apex.agents.single_shot import SingleShot

__all__ = [
    "ExecutorPrompts", "ExecutorSettings", "GoldPlan", "Kit", "LearnedController", "Method", "Overrides", "PlanFirst",
    "Planner", "PlannerSettings", "SearchExecutor", "SingleShot", "execute",
]  # fmt: skip
