"""`method=planner`: write a whole plan, then run it."""

from collections.abc import Sequence

from apex.agents.execution import execute
from apex.agents.method import MethodContext
from apex.core import Episode


class PlanFirst:
    """A `Method` that has the planner write a whole plan, and then runs it."""

    needs_gold_plans = False
    uses: tuple[str, ...] = ("planner",)

    def answer(self, questions: Sequence[str], context: MethodContext) -> list[Episode]:
        return execute(context.environment, context.planner().plan(questions))
