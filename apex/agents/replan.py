"""`method=replan`: write a whole plan and, when a step fails, write the rest again from what is known."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from pydantic import NonNegativeInt

from apex.agents.chains import Chain, finish, walk
from apex.agents.method import Kit
from apex.agents.planner import Planner
from apex.agents.prompts import spell_facts
from apex.core import Ask, Episode, Manner, State
from apex.core.plan import renumber, unfill


@dataclass(frozen=True)
class _Planned(Chain):
    pending: tuple[str, ...] = ()
    """The steps to come, numbered on from those asked."""
    rewrites: int = 0
    """How many are left. With none, a step must answer."""


def spell_setback(template: str, state: State) -> str:
    return template.format(question=state.question, facts=spell_facts(state.facts), failed=state.failures[-1])


@dataclass(frozen=True)
class Replan:
    rewrites: NonNegativeInt = 1

    needs_gold_plans = False
    uses = ("planner", "replanner")

    def answer(self, questions: Sequence[str], kit: Kit) -> list[Episode]:
        plans = kit.planner().plan(questions)
        chains = [
            _Planned(State(e.question, cost=e.cost), turns=e.turns, pending=e.plan.steps, rewrites=self.rewrites)
            for e in plans
            if e.plan
        ]
        # Each rewrite adds at most a plan's worth of steps, so the chains end by themselves.
        chains = walk(chains, partial(_propose, kit), _is_done, kit.environment, 2**31)
        ended = iter(finish(chains, kit.environment))
        return [next(ended) if episode.plan else episode for episode in plans]


def _is_done(chains: Sequence[_Planned]) -> list[tuple[_Planned, bool]]:
    return [(chain, not chain.pending and not chain.state.steps[-1].failed) for chain in chains]


def _propose(kit: Kit, chains: Sequence[_Planned]) -> list[tuple[_Planned, Ask | None]]:
    chains = list(chains)
    if failed := [i for i, chain in enumerate(chains) if chain.asked and chain.state.steps[-1].failed]:
        for i, chain in zip(failed, _rewritten(*kit.replanner(), [chains[i] for i in failed]), strict=True):
            chains[i] = chain
    return [
        (
            replace(c, pending=c.pending[1:]),
            Ask(len(c.asked) + 1, c.pending[0], manner=Manner(may_decline=c.rewrites > 0)),
        )
        for c in chains
    ]


def _rewritten(planner: Planner, template: str, chains: Sequence[_Planned]) -> list[_Planned]:
    """Where the reply is no plan, the failed step is asked again, and must answer."""
    prompts = [spell_setback(template, chain.state) for chain in chains]
    rewritten = []
    for chain, new in zip(chains, planner.write(prompts, [chain.state.question for chain in chains]), strict=True):
        done, answers = len(chain.asked), {step.number: step.answer for step in chain.state.steps}
        if new.plan:
            later = {k: done + k for k in range(1, len(new.plan) + 1)}
            pending, left = [unfill(renumber(step, later), answers) for step in new.plan.steps], chain.rewrites - 1
        else:
            later = {k: k + 1 for k in range(done, done + len(chain.pending) + 1)}
            pending, left = [chain.asked[-1], *(renumber(step, later) for step in chain.pending)], 0
        rewritten.append(replace(chain.paying(new.cost, *new.turns), pending=tuple(pending), rewrites=left))
    return rewritten
