"""`method=single_shot`: one retrieval for the whole question. With no passages, `method=closed_book`."""

from collections.abc import Sequence

from apex.agents.method import MethodContext
from apex.core import Ask, Episode, Finish, Plan, State
from apex.core.errors import require


class SingleShot:
    """A `Method` that answers the whole question from one search for `passages` passages."""

    needs_gold_plans = False

    def __init__(self, passages: int) -> None:
        require(passages >= 0, "passages must be 0 or more")
        self._passages = passages

    def answer(self, questions: Sequence[str], context: MethodContext) -> list[Episode]:
        asks = [(Ask(1, question, self._passages),) for question in questions]
        states = context.environment.step([State(question) for question in questions], asks)
        states = context.environment.step(states, [Finish(state.steps[0].answer) for state in states])
        return [Episode(state.question, Plan((state.question,))).ended_in(state) for state in states]
