"""The planners, the executor, and the answering methods that train nothing of their own.

A `Planner` writes whole plans, which `execute` runs in an environment. A `StepwisePlanner` asks one sub-question at a
time. Inside the environment, a `SearchExecutor` answers each step. A `Method` puts these together to answer questions.
"""

from apex.agents.execution import Overrides, execute
from apex.agents.executor import SearchExecutor
from apex.agents.few_shot import FewShot
from apex.agents.gold_plan import GoldPlan
from apex.agents.method import Method, MethodContext
from apex.agents.plan_first import PlanFirst
from apex.agents.planner import Planner, PlannerSettings
from apex.agents.prompts import ExecutorPrompts
from apex.agents.search import ExecutorSettings
from apex.agents.single_shot import SingleShot
from apex.agents.stepwise import ChainPolicy, Stepwise
from apex.agents.stepwise_planner import StepwisePlanner, StepwisePrompts, StepwiseSettings

__all__ = [
    "ChainPolicy", "ExecutorPrompts", "ExecutorSettings", "GoldPlan", "Method", "MethodContext", "Overrides",
    "PlanFirst", "Planner", "PlannerSettings", "SearchExecutor", "SingleShot", "Stepwise", "StepwisePlanner",
    "StepwisePrompts", "StepwiseSettings", "execute", "FewShot",
]  # fmt: skip
