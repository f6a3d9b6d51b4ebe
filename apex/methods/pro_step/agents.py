"""The ways in which a run of PRO-Step answers: by one greedy chain, or by the best of several."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from pydantic import PositiveFloat, PositiveInt

from apex.agents.method import MethodContext
from apex.agents.stepwise import ChainPolicy, Stepwise
from apex.core import Cost, Episode
from apex.methods.pro_step.prm import ProcessRewardModel


class ProStep(Stepwise):
    """`method=pro_step`: the stepwise planner, in a run that trained it on PRO-Step's trees."""

    recipe = "experiment=pro_step"
    uses = ("stepwise", "tree")


@dataclass(frozen=True)
class BestOfN:
    """`method=best_of_n`: of several chains, the one with the largest share of good steps by the PRM wins.

    The cost counts every chain and every critique.
    """

    samples: PositiveInt = 4
    """The number of chains. The first is greedy, and wins ties."""
    temperature: PositiveFloat = 1.0

    needs_gold_plans = False
    recipe = "experiment=pro_step"
    uses = ("stepwise", "prm")
    lessons = ("next", "stop")

    def answer(self, questions: Sequence[str], context: MethodContext) -> list[Episode]:
        policy, more = ChainPolicy(context.stepwise(), context.environment), self.samples - 1
        greedy, sampled = policy.plan(questions), policy.plan(questions, more, self.temperature, context.seed)
        groups = [[first, *sampled[i * more : (i + 1) * more]] for i, first in enumerate(greedy)]
        prm = ProcessRewardModel.load(*context.model("prm"))
        reviews, chosen = iter(prm.good_steps([episode for group in groups for episode in group])), []
        for group in groups:
            judged = [(episode, *next(reviews)) for episode in group]
            spent = sum((episode.cost + cost for episode, _, cost in judged), Cost())
            chosen.append(replace(max(judged, key=lambda each: fmean(each[1]))[0], cost=spent))
        return chosen
