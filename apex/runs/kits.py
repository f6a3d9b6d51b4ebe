"""What a run hands an answering method: its models, and an environment with the method's sieve."""

import logging
from functools import cache, cached_property, partial

from apex.agents import Kit, Method, Planner
from apex.agents.sieves import Sifted
from apex.core import Environment
from apex.core.errors import InputError, require
from apex.runs.parts import Parts
from apex.runs.schema import Config

log = logging.getLogger(__name__)


class Kits:
    def __init__(self, config: Config, parts: Parts) -> None:
        self._config, self._parts = config, parts

    def check(self, name: str, method: Method, sieve: str | None) -> None:
        config, uses = self._config, getattr(method, "uses", ())
        recipe = f"experiment={name}" if name in ("corag", "deft") else "experiment=stepwise"
        require("prm" not in uses or config.prm, f"{name} needs a process reward model; train with experiment=pro_step")
        require("stepper" not in uses or config.stepwise, f"{name} needs a stepwise planner; train with {recipe}")
        require("decider" not in uses or config.decider, f"{name} needs a decision model; train with experiment=deft")
        if name == config.method.name:  # These two answer as other methods do: only their training tells them apart.
            require(
                name != "joint" or config.credit.joint, "method=joint needs credit=joint; add it, or method=planner"
            )
            require(
                name != "pro_step" or config.tree, "method=pro_step needs its trees; train with experiment=pro_step"
            )
        require(
            "planner" not in uses or not config.stepwise,
            f"{name} needs a planner that writes whole plans, and this one asks step by step; use method=stepwise, or "
            "the method of the recipe that trains it",
        )
        taught = {*(config.stepwise.lessons if config.stepwise else ()), *(["answer"] if config.chains else ())}
        if untaught := [lesson for lesson in getattr(method, "lessons", ()) if lesson not in taught]:
            raise InputError(f"{name} needs a planner that was taught `{untaught[0]}`; train with {recipe}")
        known = ", ".join(config.sieves) or "none"
        require(sieve is None or sieve in config.sieves, f"{name} needs the sieve {sieve}, and the run has: {known}")

    def kit(self, environment: Environment, role: str = "planner") -> Kit:
        """`role` is the model that plans."""
        parts = self._parts
        return Kit(
            environment,
            partial(parts.trained_planner, role),
            stepper=partial(parts.trained_stepper, role),
            decider=lambda: parts.decider(parts.trained("decider")),
            replanner=partial(self._replanner, role),
            prm=cache(parts.trained_prm),
            seed=self._config.seed,
        )

    def sifted(self, environment: Environment, sieve: str | None) -> Environment:
        return Sifted(environment, sieve) if sieve else environment

    def _replanner(self, role: str) -> tuple[Planner, str]:
        return self._parts.trained_planner("replanner" if self._has_replanner else role), self._config.replanner.prompt

    @cached_property
    def _has_replanner(self) -> bool:
        if not (has := self._parts.models.model("replanner").is_dir()):
            log.warning("this run was not trained with method=replan, so its planner rewrites plans untaught")
        return has
