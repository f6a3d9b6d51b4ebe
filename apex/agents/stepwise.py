"""`method=stepwise`: the stepwise planner on its own. It is also the policy that GRPO trains."""

from collections.abc import Sequence
from functools import partial

from apex.agents.chains import Chain, finish, walk
from apex.agents.execution import last_answer
from apex.agents.method import MethodContext
from apex.agents.stepwise_planner import StepwisePlanner
from apex.core import Environment, Episode, Plan, State
from apex.core.hashing import seed_stream


class ChainPolicy:
    """A `Policy` that plans by asking step by step, so that its plans come already run.

    Every choice is a turn, and a repeated sub-question is not drawn again. Without `compose`, a chain's answer is its
    `last_answer`.
    """

    runs_its_plans = True

    def __init__(self, stepwise: StepwisePlanner, environment: Environment, compose: bool = True) -> None:
        self._planner, self._environment = stepwise, environment
        self._compose = compose
        self.max_new_tokens = stepwise.settings.max_new_tokens

    def plan(
        self, questions: Sequence[str], samples: int = 1, temperature: float = 0.0, seed: int = 0
    ) -> list[Episode]:
        stepwise, seeds = self._planner, seed_stream(seed)
        chains = walk(
            [Chain(State(question)) for question in questions for _ in range(samples)],
            partial(stepwise.propose, seeds=seeds, temperature=temperature, repeats=None),
            partial(stepwise.draw_stops, seeds=seeds, temperature=temperature),
            self._environment,
            stepwise.settings.max_steps,
        )
        last_answers = [last_answer(Plan(chain.asked), chain.state) for chain in chains]
        return finish(chains, self._environment, () if self._compose else last_answers)


class Stepwise:
    """A `Method` that has the stepwise planner ask until it says stop, and the executor compose the answer."""

    needs_gold_plans = False
    recipe = "experiment=stepwise"
    uses: tuple[str, ...] = ("stepwise",)
    lessons = ("next", "stop")

    def answer(self, questions: Sequence[str], context: MethodContext) -> list[Episode]:
        return ChainPolicy(context.stepwise(), context.environment).plan(questions)
