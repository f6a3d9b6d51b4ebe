"""The planner and the executor as an RLlib multi-agent environment.

It imports Ray, so import it inside `with apex.runs.local_ray():`.
"""

from collections.abc import Sequence
from typing import Any

from gymnasium import spaces
from ray.rllib.env.multi_agent_env import MultiAgentEnv

from apex.core import Episode, Example, Plan, Retriever, Reward, strict_f1
from apex.core.errors import require
from apex.core.plan import fill
from envs.spaces import AnyText

__all__ = ["PlanAndSearch"]

SEARCH, ANSWER = 0, 1
_LONGEST_ACTION, _LONGEST_OBSERVATION = 2000, 100_000
Turn = tuple[dict[str, str], dict[str, float], dict[str, bool], dict[str, bool], dict[str, Any]]


class PlanAndSearch(MultiAgentEnv):  # type: ignore[misc]
    """An environment with two agents, each with a reward of its own.

    The planner sees the question, and writes a step per line. It is paid at once, by the reward's plan terms.

    The executor then sees each step with what a search for it found, and acts `(SEARCH, query)` or `(ANSWER, text)`. An
    answer is paid its F1 against the best of the gold sub-answers that are not yet used, or against the final answer
    where there are none. A further search costs `search_cost`. After `max_rounds`, any action is an answer.
    """

    def __init__(
        self,
        examples: Sequence[Example],
        retriever: Retriever,
        reward: Reward,
        passages: int = 3,
        max_rounds: int = 5,
        max_steps: int = 6,
        search_cost: float = 0.05,
    ) -> None:
        super().__init__()
        require(examples and min(passages, max_rounds, max_steps) > 0, "give a question, and limits above 0")
        self._examples, self._retriever, self._reward, self._cost = examples, retriever, reward, search_cost
        self._passages, self._max_rounds, self._max_steps = passages, max_rounds, max_steps
        self.agents = self.possible_agents = ["planner", "executor"]
        self.observation_spaces = {agent: AnyText(_LONGEST_OBSERVATION) for agent in self.agents}
        move = spaces.Tuple((spaces.Discrete(2), AnyText(_LONGEST_ACTION)))
        self.action_spaces = {"planner": AnyText(_LONGEST_ACTION), "executor": move}

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[dict[str, str], dict[str, Any]]:
        super().reset(seed=seed, options=options)
        self._example = example = self._examples[self.np_random.integers(len(self._examples))]
        self._unused = [(step.answer,) for step in example.steps if step.answer] or [example.answers]
        self._plan, self._answers = Plan(()), dict[int, str]()
        return {"planner": example.question[:_LONGEST_OBSERVATION]}, {}

    def step(self, action_dict: dict[str, Any]) -> Turn:
        if not self._plan:
            steps = [line.strip() for line in action_dict["planner"].splitlines() if line.strip()]
            self._plan = Plan(tuple(steps) if len(steps) <= self._max_steps else ())
            (paid,) = self._reward.plan_rewards([self._example], [Episode(self._example.question, self._plan or None)])
            return self._next_step({"planner": paid})
        kind, text = action_dict["executor"]
        if kind == SEARCH and self._rounds < self._max_rounds:
            return self._search(text, {"executor": -self._cost})
        self._answers[len(self._answers) + 1] = text
        scores = [strict_f1(text, answers, self._example.scoring) for answers in self._unused]
        if paid := max(scores, default=0.0):
            del self._unused[scores.index(paid)]
        return self._next_step({"executor": paid})

    def _next_step(self, rewards: dict[str, float]) -> Turn:
        if len(self._answers) == len(self._plan):
            agents = self.agents if self._plan else ["planner"]
            return dict.fromkeys(agents, ""), rewards, dict.fromkeys([*agents, "__all__"], True), {"__all__": False}, {}
        self._step = fill(self._plan.steps[len(self._answers)], self._answers)
        self._seen, self._rounds = set[str](), 0
        return self._search(self._step, rewards)

    def _search(self, query: str, rewards: dict[str, float]) -> Turn:
        (hits,) = self._retriever.search([query], self._passages + len(self._seen))
        fresh = [hit.passage for hit in hits if hit.passage.id not in self._seen][: self._passages]
        self._seen |= {passage.id for passage in fresh}
        self._rounds += 1
        shown = "\n".join([self._step, *(f"{passage.title}: {passage.text}" for passage in fresh)])
        return {"executor": shown[:_LONGEST_OBSERVATION]}, rewards, {"__all__": False}, {"__all__": False}, {}
