"""Running whole plans: one driver over the turn-based environment."""

from collections.abc import Sequence
from itertools import count

from apex.core import Ask, Environment, Episode, Finish, State


def execute(environment: Environment, episodes: Sequence[Episode]) -> list[Episode]:
    """Run all the plans together, level by level of their DAGs. An episode with no plan keeps its empty answer."""
    plans = {position: episode.plan for position, episode in enumerate(episodes) if episode.plan}
    states = {position: State(episodes[position].question) for position in plans}
    for level in count():
        asks = {
            position: tuple(Ask(step + 1, plan.steps[step]) for step in plan.levels[level])
            for position, plan in plans.items()
            if level < len(plan.levels)
        }
        if not asks:
            break
        states.update(zip(asks, environment.step([states[p] for p in asks], list(asks.values())), strict=True))
    ended = dict(zip(states, environment.step(list(states.values()), [Finish()] * len(states)), strict=True))
    return [episode.ended_in(ended[p]) if p in ended else episode for p, episode in enumerate(episodes)]
