"""Runs whole plans in the turn-based environment."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count

from apex.core import Ask, Environment, Episode, Finish, Passage, State


@dataclass(frozen=True)
class Overrides:
    """Gold labels for an execution, by step number. They have no other way in."""

    answers: Mapping[int, str] = field(default_factory=dict)
    """What later steps get for `#k`. As the answer of step k itself, the episode keeps the executor's own."""
    evidence: Mapping[int, tuple[Passage, ...]] = field(default_factory=dict)
    """What the step's searches find."""


def execute(
    environment: Environment, episodes: Sequence[Episode], overrides: Sequence[Overrides] = ()
) -> list[Episode]:
    """Run all the plans together, level by level of their DAGs. An episode with no plan keeps its empty answer."""
    given = overrides or [Overrides()] * len(episodes)
    plans = {position: episode.plan for position, episode in enumerate(episodes) if episode.plan}
    states = {position: State(episodes[position].question) for position in plans}
    for level in count():
        asks = {
            p: tuple(Ask(i + 1, plan.steps[i], evidence=given[p].evidence.get(i + 1, ())) for i in plan.levels[level])
            for p, plan in plans.items()
            if level < len(plan.levels)
        }
        if not asks:
            break
        shown = [states[p].with_answers(given[p].answers) for p in asks]
        for p, state in zip(asks, environment.step(shown, list(asks.values())), strict=True):
            states[p] = state.with_answers({step.number: step.answer for step in states[p].steps})
    ended = dict(zip(states, environment.step(list(states.values()), [Finish()] * len(states)), strict=True))
    return [episode.ended_in(ended[p]) if p in ended else episode for p, episode in enumerate(episodes)]
