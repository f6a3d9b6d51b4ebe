"""Puts a sieve, a model that filters or reranks passages, between the retriever and the reader."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from apex.core import Action, Ask, Environment, Finish, State


def sifted(environment: Environment, sieve: str | None) -> Environment:
    """Return the environment with this sieve in front of its reader, or as it is if there is none."""
    return Sifted(environment, sieve) if sieve else environment


class Sifted:
    """An environment in which every step's search goes through the sieve of this name."""

    def __init__(self, environment: Environment, sieve: str) -> None:
        self._environment, self._sieve = environment, sieve

    def step(self, states: Sequence[State], actions: Sequence[Action]) -> list[State]:
        sifted = [action if isinstance(action, Finish) else tuple(map(self._sift, action)) for action in actions]
        return self._environment.step(states, sifted)

    def snapshot(self) -> Any:
        return self._environment.snapshot()

    def restore(self, snapshot: Any) -> None:
        self._environment.restore(snapshot)

    def _sift(self, ask: Ask) -> Ask:
        return ask if ask.options.direct else replace(ask, options=replace(ask.options, sieve=self._sieve))
