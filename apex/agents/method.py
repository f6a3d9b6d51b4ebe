"""What an answering method is given, and what it must do."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NoReturn, Protocol

from apex.agents.decider import Decider
from apex.agents.planner import Planner
from apex.agents.stepper import Stepper
from apex.core import Environment, Episode, InputError, Plan, StepJudge


def _lacking() -> NoReturn:
    raise InputError("this method uses a model that its Kit was not given; give it one")


@dataclass(frozen=True)
class Kit:
    """Models are given as their loaders, so that a method pays only for those it uses."""

    environment: Environment
    planner: Callable[[], Planner] = _lacking
    gold_plans: Sequence[Plan] = ()
    """One per question. Only a method that declares `needs_gold_plans` gets them."""
    stepper: Callable[[], Stepper] = _lacking
    decider: Callable[[], Decider] = _lacking
    replanner: Callable[[], tuple[Planner, str]] = _lacking
    """With its prompt. Loading it closes `planner`."""
    prm: Callable[[], StepJudge] = _lacking
    seed: int = 0
    """For a method that samples."""


class Method(Protocol):
    """It may also have `uses`: the names of the models that it takes from the kit, and `lessons`: the prompts of a
    stepwise planner that it relies on. A run that lacks one is then refused before it begins."""

    @property
    def needs_gold_plans(self) -> bool: ...

    def answer(self, questions: Sequence[str], kit: Kit) -> list[Episode]: ...
