"""Checking that a run has what an answering method uses, and handing that to the method."""

from functools import cache
from pathlib import Path

from apex.agents import Method, MethodContext
from apex.config.schema import Config
from apex.core import Environment, ScoringEngine
from apex.core.errors import require
from apex.runs.resources import RunResources

PLANNERS = frozenset({"planner", "stepwise"})
"""The names in a method's `uses` that stand for the two kinds of planner."""


def check_method(name: str, method: Method, sieve: str | None, config: Config, resources: RunResources) -> None:
    """Refuse a method that uses a model, a prompt or a sieve that the run lacks."""
    for member in ("answer", "needs_gold_plans"):
        require(hasattr(method, member), f"the method {type(method).__name__} has no `{member}`; add one")
    uses, fix = getattr(method, "uses", ()), f"train with {getattr(method, 'recipe', 'the recipe of that method')}"
    for section in uses:
        known = section in PLANNERS or section in resources.models.trained_with
        require(known, f"{name} needs a run that was trained with `{section}`; {fix}")
    require("stepwise" not in uses or config.stepwise, f"{name} needs a stepwise planner; {fix}")
    require(
        "planner" not in uses or not config.stepwise,
        f"{name} needs a planner that writes whole plans, and this one asks step by step; use method=stepwise, or "
        "the method of the recipe that trains it",
    )
    for prompt in getattr(method, "lessons", ()):
        taught = config.stepwise and prompt in config.stepwise.lessons
        require(taught, f"{name} needs a planner that was taught `{prompt}`; {fix}")
    sieves = ", ".join(config.sieves) or "none"
    require(sieve is None or sieve in config.sieves, f"{name} needs the sieve {sieve}, and the run has: {sieves}")


def method_context(
    resources: RunResources, environment: Environment, seed: int, role: str = "planner"
) -> MethodContext:
    """Return the context in which the model of this role plans."""

    @cache
    def model(name: str) -> tuple[ScoringEngine, Path]:
        return resources.scoring_engine(resources.trained(name)), resources.trained(name)

    return MethodContext(
        environment,
        lambda name=role: resources.planner(name),
        stepwise=lambda: resources.stepwise_planner(role),
        model=model,
        has_model=lambda name: resources.models.folder.model(name).is_dir(),
        seed=seed,
        engine=lambda: resources.engines.planning(role),
        retriever=cache(resources.retriever),
    )
