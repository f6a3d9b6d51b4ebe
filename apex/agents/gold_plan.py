"""`method=gold_plan`: run the data set's own plans."""

from collections.abc import Sequence

from apex.agents.execution import execute
from apex.agents.method import MethodContext
from apex.core import Episode


class GoldPlan:
    """A `Method` that runs the data set's own plans, and so needs no planner."""

    needs_gold_plans = True

    def answer(self, questions: Sequence[str], context: MethodContext) -> list[Episode]:
        return execute(
            context.environment, [Episode(*pair) for pair in zip(questions, context.gold_plans, strict=True)]
        )
