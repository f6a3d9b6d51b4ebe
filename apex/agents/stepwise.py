"""`method=stepwise`: the stepwise planner on its own. It is also the policy that GRPO trains."""

from collections.abc import Sequence
from functools import partial

from apex.agents.chains import Chain, finish, walk
from apex.agents.method import Kit
from apex.agents.stepper import Stepper
from apex.core import Environment, Episode, State
from apex.core.hashing import seed_stream


class ChainPolicy:
    """Plans by asking, so its plans come already run. Every choice is a turn, and a repeat is not drawn again."""

    runs_its_plans = True

    def __init__(self, stepper: Stepper, environment: Environment) -> None:
        self._stepper, self._environment = stepper, environment
        self.max_new_tokens = stepper.settings.max_new_tokens

    def plan(
        self, questions: Sequence[str], samples: int = 1, temperature: float = 0.0, seed: int = 0
    ) -> list[Episode]:
        stepper, seeds = self._stepper, seed_stream(seed)
        chains = walk(
            [Chain(State(question)) for question in questions for _ in range(samples)],
            partial(stepper.propose, seeds=seeds, temperature=temperature, repeats=None),
            partial(stepper.draw_stops, seeds=seeds, temperature=temperature),
            self._environment,
            stepper.settings.max_steps,
        )
        return finish(chains, self._environment)


class Stepwise:
    needs_gold_plans = False
    uses = ("stepper",)
    lessons = ("next", "stop")

    def answer(self, questions: Sequence[str], kit: Kit) -> list[Episode]:
        return ChainPolicy(kit.stepper(), kit.environment).plan(questions)
