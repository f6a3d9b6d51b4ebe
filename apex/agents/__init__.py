"""The planner, the executor, and the answering methods built from them."""

from apex.agents.best_of_n import BestOfN
from apex.agents.corag import CoRag
from apex.agents.decider import Decider, DeciderPrompts
from apex.agents.deft import DeFt
from apex.agents.execution import Overrides, execute
from apex.agents.executor import SearchExecutor
from apex.agents.gold_plan import GoldPlan
from apex.agents.joint import JointPolicy
from apex.agents.listwise import DecisionRank, GenerativeRank, ListFormat
from apex.agents.method import Kit, Method
from apex.agents.plan_first import PlanFirst
from apex.agents.planner import Planner, PlannerSettings
from apex.agents.prm import PrmPrompts, ProcessRewardModel, Verdict
from apex.agents.prompts import ExecutorPrompts
from apex.agents.replan import Replan
from apex.agents.search import ExecutorSettings
from apex.agents.sieves import RelevanceSieve
from apex.agents.single_shot import SingleShot
from apex.agents.stepper import Stepper, StepperPrompts, StepperSettings
from apex.agents.stepwise import ChainPolicy, Stepwise

__all__ = [
    "BestOfN", "ChainPolicy", "CoRag", "DeFt", "Decider", "DeciderPrompts", "DecisionRank", "ExecutorPrompts",
    "ExecutorSettings", "GenerativeRank", "GoldPlan", "JointPolicy", "Kit", "ListFormat", "Method", "Overrides",
    "PlanFirst", "Planner", "PlannerSettings", "PrmPrompts", "ProcessRewardModel", "RelevanceSieve", "Replan",
    "SearchExecutor", "SingleShot", "Stepper", "StepperPrompts", "StepperSettings", "Stepwise", "Verdict", "execute",
]  # fmt: skip
