"""Runs whole plans in the turn-based environment."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from apex.core import Ask, Environment, Episode, Finish, Passage, Plan, State, StepOptions


@dataclass(frozen=True)
class Overrides:
    """Gold labels for an execution, by step number. They have no other way in."""

    answers: Mapping[int, str] = field(default_factory=dict)
    """What later steps get for `#k`. As the answer of step k itself, the episode keeps the executor's own."""
    evidence: Mapping[int, tuple[Passage, ...]] = field(default_factory=dict)
    """What the step's searches find."""


def execute(
    environment: Environment,
    episodes: Sequence[Episode],
    overrides: Sequence[Overrides] = (),
    fall_back: bool = True,
    compose: bool = True,
    read_last: bool = True,
) -> list[Episode]:
    """Run all the plans together, and have the executor compose their answers.

    An episode with no plan runs its question as one step, and its `plan` stays None. Without `fall_back`, as in
    training, it is not run and keeps its empty answer. Without `compose`, a plan's answer is its `last_answer`.
    Without `read_last`, a step whose answer no other step uses makes one search, and gets no answer.
    """
    run = [position for position, episode in enumerate(episodes) if episode.plan or fall_back]
    given = [overrides[p] for p in run] if overrides else ()
    states = run_steps(environment, [episodes[p] for p in run], given, read_last)
    lasts = [last_answer(episodes[p].plan, state) if read_last else "" for p, state in zip(run, states, strict=True)]
    endings = [Finish(None if compose else answer) for answer in lasts]
    ended = dict(zip(run, environment.step(states, endings), strict=True))
    return [episode.ended_in(ended[p]) if p in ended else episode for p, episode in enumerate(episodes)]


def last_answer(plan: Plan | None, state: State) -> str | None:
    """Return the answer that a plan ends in, or None if it ends in several, as a comparison's look-ups do."""
    if plan and len(plan.ends) > 1:
        return None
    return state.steps[-1].answer if state.steps else ""


def run_steps(
    environment: Environment, episodes: Sequence[Episode], overrides: Sequence[Overrides] = (), read_last: bool = True
) -> list[State]:
    """Run the steps of all the plans, level by level of their DAGs, and return the states before the final answer."""
    given = overrides or [Overrides()] * len(episodes)
    plans = [episode.plan or Plan((episode.question,)) for episode in episodes]
    states = [State(episode.question) for episode in episodes]
    for level in range(max((len(plan.levels) for plan in plans), default=0)):
        asks = {
            p: tuple(_ask(plan, position, given[p], read_last) for position in plan.levels[level])
            for p, plan in enumerate(plans)
            if level < len(plan.levels)
        }
        shown = [states[p].with_answers(given[p].answers) for p in asks]
        for p, state in zip(asks, environment.step(shown, list(asks.values())), strict=True):
            states[p] = state.with_answers({step.number: step.answer for step in states[p].steps})
    if read_last:
        return states
    return [replace(state, steps=tuple(replace(step, failed=False) for step in state.steps)) for state in states]


def _ask(plan: Plan, position: int, overrides: Overrides, read_last: bool) -> Ask:
    reads = read_last or any(position in parents for parents in plan.parents)
    evidence = overrides.evidence.get(position + 1, ())
    return Ask(position + 1, plan.steps[position], evidence=evidence, options=StepOptions(reads=reads))
