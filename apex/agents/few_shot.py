"""`method=few_shot`: the planner's model writes whole plans from examples in its prompt."""

from collections.abc import Sequence
from dataclasses import dataclass

from apex.agents.execution import execute
from apex.agents.method import MethodContext
from apex.agents.planner import Planner, PlannerSettings
from apex.core import Episode


@dataclass(frozen=True)
class FewShot(PlannerSettings):
    """A `Method` that plans with a prompt and examples of its own, whatever the run's planner was trained on."""

    needs_gold_plans = False

    def answer(self, questions: Sequence[str], context: MethodContext) -> list[Episode]:
        return execute(context.environment, Planner(context.engine(), self).plan(questions))
