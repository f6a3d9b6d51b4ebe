"""The protocol of an answering method, and the context that it is given."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn, Protocol

from apex.agents.planner import Planner
from apex.agents.stepwise_planner import StepwisePlanner
from apex.core import Engine, Environment, Episode, InputError, Plan, Retriever, ScoringEngine


def _lacking(*_: str) -> NoReturn:
    raise InputError("this method uses a model that its MethodContext was not given; give it one")


@dataclass(frozen=True)
class MethodContext:
    """The environment and the models of a run. Models come as loaders, so a method pays only for those it uses."""

    environment: Environment
    planner: Callable[..., Planner] = _lacking
    """Loads the planner or, given a role, that model as a planner. Loading one closes the one before."""
    gold_plans: Sequence[Plan] = ()
    """The gold plan of each question. Only a method that declares `needs_gold_plans` gets them."""
    stepwise: Callable[[], StepwisePlanner] = _lacking
    """Loads the planner as one that asks step by step."""
    model: Callable[[str], tuple[ScoringEngine, Path]] = _lacking
    """Loads any other model of the run by its role, once, and gives it with its folder."""
    has_model: Callable[[str], bool] = lambda role: False
    seed: int = 0
    """The seed for a method that samples."""
    engine: Callable[[], Engine] = _lacking
    """Loads the planner's model as a bare engine, for a method with prompts of its own."""
    retriever: Callable[[], Retriever] = _lacking
    """Opens the run's retriever, for a method that searches without the executor."""


class Method(Protocol):
    """A way to answer questions. `docs/python.md` lists the optional members, such as `uses` and `lessons`."""

    @property
    def needs_gold_plans(self) -> bool:
        """Whether it runs the data set's own plans."""

    def answer(self, questions: Sequence[str], context: MethodContext) -> list[Episode]:
        """Return an episode for each question."""
