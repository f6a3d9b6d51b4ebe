"""The loop that asks one sub-question at a time, which every stepwise method and its training drive."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self, TypeVar

from apex.core import Ask, Cost, Environment, Episode, Finish, Plan, State, StepOptions, Turn
from apex.core.plan import references, unfill


@dataclass(frozen=True)
class Chain:
    """A question in progress, with its steps so far. Its state's cost includes the models that steer it."""

    state: State
    asked: tuple[str, ...] = ()
    """Its steps as a plan would write them, with `#k`."""
    turns: tuple[Turn, ...] = ()
    end: Literal["", "enough", "stuck"] = ""
    """Why it ended. This is empty while it goes on, and if it ran out of steps."""

    def with_cost(self, cost: Cost, *turns: Turn) -> Self:
        """Return the chain with this cost and these turns added."""
        return replace(self, state=replace(self.state, cost=self.state.cost + cost), turns=self.turns + turns)

    def fork(self) -> Self:
        """Return a branch of the chain, whose cost counts from here."""
        return replace(self, state=replace(self.state, cost=Cost()))

    def ask(self, text: str, options: StepOptions) -> Ask:
        """Return the action that asks `text` next. If the text names an earlier answer, it depends on that step."""
        step = unfill(text, {s.number: s.answer for s in self.state.steps})
        quoted = set(references(text)) & set(references(self.state.question))  # As in "the first #1 hit".
        return Ask(len(self.asked) + 1, step, options=options, literal=text if quoted else "")


C = TypeVar("C", bound=Chain)
Propose = Callable[[Sequence[C]], list[tuple[C, Ask | None]]]
"""Returns each chain, with the call's cost added, and its next step, or None if it is stuck."""
Judge = Callable[[Sequence[C]], list[tuple[C, bool]]]
"""Returns each chain, with the call's cost added, and whether it has asked enough."""


def walk(
    chains: Sequence[C], propose: Propose[C], judge: Judge[C], environment: Environment, limit: int | Sequence[int]
) -> list[C]:
    """Extend all the chains together, until each ends or has `limit` steps: as many for all, or a number each."""
    chains, limits = list(chains), [limit] * len(chains) if isinstance(limit, int) else limit
    while open_ := [i for i, chain in enumerate(chains) if not chain.end and len(chain.asked) < limits[i]]:
        for i, chain in zip(open_, advance(propose([chains[i] for i in open_]), judge, environment), strict=True):
            chains[i] = chain
    return chains


def advance(proposed: Sequence[tuple[C, Ask | None]], judge: Judge[C], environment: Environment) -> list[C]:
    """Run one proposed step of each chain, and judge it."""
    chains = [replace(chain, end="stuck") for chain, _ in proposed]
    going = {i: (chain, ask) for i, (chain, ask) in enumerate(proposed) if ask}
    states = environment.step([chain.state for chain, _ in going.values()], [(ask,) for _, ask in going.values()])
    moved = [
        replace(chain, state=state, asked=(*chain.asked, ask.text))
        for (chain, ask), state in zip(going.values(), states, strict=True)
    ]
    for i, (chain, enough) in zip(going, judge(moved) if moved else (), strict=True):
        chains[i] = replace(chain, end="enough" if enough else "")
    return chains


def finish(chains: Sequence[Chain], environment: Environment, answers: Sequence[str | None] = ()) -> list[Episode]:
    """Turn each chain into an episode. One with no answer given gets the executor's, composed from its facts."""
    endings = list(map(Finish, answers or [None] * len(chains)))
    episodes = [
        Episode(c.state.question, Plan(c.asked) if c.asked else None, "\n".join(c.asked), c.turns) for c in chains
    ]
    states = environment.step([chain.state for chain in chains], endings)
    return [episode.ended_in(state) for episode, state in zip(episodes, states, strict=True)]


def look(questions: Sequence[str], passages: int, environment: Environment, reads: bool = False) -> list[State]:
    """Search once for each main question itself, apart from its chain, and return the resulting states."""
    asks = [(Ask(1, question, passages, options=StepOptions(reads=reads, direct=True)),) for question in questions]
    return environment.step([State(question) for question in questions], asks)
