"""The search environment as a Gymnasium environment."""

from collections.abc import Sequence
from typing import Any

import gymnasium
from gymnasium import spaces

from apex.core import Action, Ask, Environment, Example, Finish, State, strict_f1
from apex.core.errors import require
from envs.spaces import AnyText

__all__ = ["SearchGym"]

ASK, ANSWER = 0, 1
_LONGEST_ACTION, _LONGEST_OBSERVATION = 500, 20_000


class SearchGym(gymnasium.Env[str, tuple[int, str]]):
    """An environment that asks one question at a time, for an agent that plans step by step.

    An observation is the question, then a line per answered step. An action is `(ASK, sub-question)`, which may use
    `#k`, or `(ANSWER, text)`; with no text, the executor composes the answer. The last step earns the answer's F1, and
    each search costs `search_cost`.
    """

    def __init__(
        self, environment: Environment, examples: Sequence[Example], max_steps: int = 6, search_cost: float = 0.0
    ) -> None:
        require(examples and max_steps > 0, "give at least one question, and max_steps above 0")
        self._environment, self._examples, self._max_steps, self._cost = environment, examples, max_steps, search_cost
        self.observation_space = AnyText(_LONGEST_OBSERVATION)
        self.action_space: Any = spaces.Tuple((spaces.Discrete(2), AnyText(_LONGEST_ACTION)))

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[str, dict[str, Any]]:
        super().reset(seed=seed)
        self._example = self._examples[int(self.np_random.integers(len(self._examples)))]
        self._state = State(self._example.question)
        return self._observation(), {"id": self._example.id}

    def step(self, action: tuple[int, str]) -> tuple[str, float, bool, bool, dict[str, Any]]:
        (kind, text), before, example = action, self._state, self._example
        move: Action = (Ask(len(before.steps) + 1, text),) if kind == ASK else Finish(text or None)
        (state,) = self._environment.step([before], [move])
        truncated = not state.done and len(state.steps) >= self._max_steps
        if truncated:
            (state,) = self._environment.step([state], [Finish()])
        self._state = state
        f1 = strict_f1(state.answer or "", example.answers, example.scoring) if state.done else 0.0
        reward = f1 - self._cost * (state.cost.searches - before.cost.searches)
        return self._observation(), reward, state.done and not truncated, truncated, {"answer": state.answer}

    def _observation(self) -> str:
        lines = [self._state.question, *(f"{s.number}. {s.text} {s.answer}" for s in self._state.steps)]
        return "\n".join(lines)[:_LONGEST_OBSERVATION]
