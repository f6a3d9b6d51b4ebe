"""`method=replan`: write a whole plan and, when a step fails, write the rest again from what is known."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from pydantic import NonNegativeInt

from apex.agents.chains import Chain, finish, walk
from apex.agents.execution import execute
from apex.agents.method import MethodContext
from apex.agents.planner import Planner
from apex.agents.prompts import check_template, render_facts
from apex.core import Ask, Episode, State, StepOptions
from apex.core.plan import fill, renumber, unfill

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Planned(Chain):
    steps: tuple[str, ...] = ()
    """The plan that it follows now."""
    numbers: tuple[int, ...] = ()
    """The chain's numbers for those of `steps` that were asked."""
    before: int = 0
    """How many steps were asked before that plan was written."""
    rewrites: int = 0
    """How many rewrites are left. With none, a step must answer."""


def render_failure(template: str, state: State) -> str:
    """Return the replanner's prompt for a state whose last step failed."""
    return template.format(question=state.question, facts=render_facts(state.facts), failed=state.failures[-1])


@dataclass(frozen=True)
class Replan:
    """A method that follows a plan and, at most `rewrites` times, has the replanner rewrite what is left of it."""

    prompt: str
    """The replanner's prompt, with `{question}`, `{facts}` and `{failed}`."""
    rewrites: NonNegativeInt = 1

    needs_gold_plans = False
    uses = ("planner",)
    may_use = ("replanner",)

    def __post_init__(self) -> None:
        check_template("prompt", self.prompt, {"question", "facts", "failed"})

    def answer(self, questions: Sequence[str], context: MethodContext) -> list[Episode]:
        if not (trained := context.has_model("replanner")):
            log.warning("this run was not trained with method=replan, so its planner rewrites plans untaught")
        replanner = partial(context.planner, "replanner") if trained else context.planner
        plans = context.planner().plan(questions)
        chains = [
            _Planned(State(e.question, cost=e.cost), turns=e.turns, steps=e.plan.steps, rewrites=self.rewrites)
            for e in plans
            if e.plan
        ]
        # Each rewrite adds at most a plan's worth of steps, so the chains end by themselves.
        chains = walk(chains, partial(_propose, replanner, self.prompt), _is_done, context.environment, 2**31)
        ended = iter(finish(chains, context.environment))
        whole = iter(execute(context.environment, [episode for episode in plans if not episode.plan]))
        return [next(ended if episode.plan else whole) for episode in plans]


def _is_done(chains: Sequence[_Planned]) -> list[tuple[_Planned, bool]]:
    return [(c, len(c.numbers) == len(c.steps) and not c.state.steps[-1].failed) for c in chains]


def _propose(
    replanner: Callable[[], Planner], prompt: str, chains: Sequence[_Planned]
) -> list[tuple[_Planned, Ask | None]]:
    chains = list(chains)
    if failed := [i for i, chain in enumerate(chains) if chain.asked and chain.state.steps[-1].failed]:
        for i, chain in zip(failed, _rewritten(replanner(), prompt, [chains[i] for i in failed]), strict=True):
            chains[i] = chain
    return [_next(chain) for chain in chains]


def _next(chain: _Planned) -> tuple[_Planned, Ask | None]:
    """Ask the plan's next step. Answers are filled in by the plan's own numbers, under which a quoted `#k` is text."""
    step, numbers, number = chain.steps[len(chain.numbers)], dict(enumerate(chain.numbers, 1)), len(chain.asked) + 1
    answers = {done.number: done.answer for done in chain.state.steps}
    in_chain = unfill(renumber(step, numbers), {k: answer for k, answer in answers.items() if k <= chain.before})
    words = fill(step, {own: answers[k] for own, k in numbers.items()})
    ask = Ask(number, in_chain, options=StepOptions(may_decline=chain.rewrites > 0), literal=words)
    return replace(chain, numbers=(*chain.numbers, number)), ask


def _rewritten(planner: Planner, template: str, chains: Sequence[_Planned]) -> list[_Planned]:
    """Give each chain a new plan. Where the reply is no plan, the failed step is asked again, and must answer."""
    prompts = [render_failure(template, chain.state) for chain in chains]
    rewritten = []
    for chain, new in zip(chains, planner.write(prompts, [chain.state.question for chain in chains]), strict=True):
        paid = chain.with_cost(new.cost, *new.turns)
        rewritten.append(
            replace(paid, steps=new.plan.steps, numbers=(), before=len(chain.asked), rewrites=chain.rewrites - 1)
            if new.plan
            else replace(paid, numbers=chain.numbers[:-1], rewrites=0)
        )
    return rewritten
