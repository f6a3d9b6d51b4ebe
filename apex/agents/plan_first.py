"""`method=planner`: write a whole plan, then run it."""

from collections.abc import Sequence

from apex.agents.execution import execute
from apex.agents.method import Kit
from apex.core import Episode


class PlanFirst:
    needs_gold_plans = False
    uses = ("planner",)

    def answer(self, questions: Sequence[str], kit: Kit) -> list[Episode]:
        return execute(kit.environment, kit.planner().plan(questions))
