"""`credit=joint`: one model plans, searches and answers, and all that it writes is sampled and trained."""

from collections.abc import Sequence

from apex.agents.dedup_engine import DedupEngine
from apex.agents.execution import execute
from apex.agents.executor import SearchExecutor
from apex.agents.plan_first import PlanFirst
from apex.agents.plan_format import PlanParser
from apex.agents.planner import Planner, PlannerSettings
from apex.agents.search import ExecutorSettings
from apex.agents.stepwise import ChainPolicy
from apex.agents.stepwise_planner import StepwisePlanner, StepwiseSettings
from apex.core import Episode, Retriever, ScoringEngine
from apex.core.hashing import derive_seed, seed_stream
from apex.core.solving import DirectEnvironment


class Joint(PlanFirst):
    """`method=joint`: the planner's way of answering, in a run that trained one model for both roles."""

    recipe = "credit=joint, or use method=planner"
    uses = ("planner", "joint")


class JointPolicy:
    """A policy that samples every turn of an episode from one model.

    The turns hold the plan, the queries, the sub-answers and the answer. Passages are only in prompts, so they carry no
    loss.
    """

    runs_its_plans = True

    def __init__(
        self,
        engine: ScoringEngine,
        planning: PlannerSettings | StepwiseSettings,
        executing: ExecutorSettings,
        retriever: Retriever,
        parser: PlanParser | None = None,
        compose: bool = True,
    ) -> None:
        self._compose = compose
        self._engine, self._planning = DedupEngine(engine), planning
        self._executing, self._retriever, self._parser = executing, retriever, parser
        self.max_new_tokens = max(planning.max_new_tokens, executing.max_new_tokens)

    def plan(
        self, questions: Sequence[str], samples: int = 1, temperature: float = 0.0, seed: int = 0
    ) -> list[Episode]:
        draws = temperature, seed_stream(derive_seed(seed, "executor"))
        executor = SearchExecutor(self._engine, self._executing, draws=draws)
        environment = DirectEnvironment(executor, self._retriever)
        if isinstance(self._planning, StepwiseSettings):
            policy = ChainPolicy(StepwisePlanner(self._engine, self._planning), environment, self._compose)
            return policy.plan(questions, samples, temperature, seed)
        plans = Planner(self._engine, self._planning, self._parser).plan(questions, samples, temperature, seed)
        return execute(environment, plans, fall_back=False, compose=self._compose)
