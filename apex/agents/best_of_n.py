"""`method=best_of_n`: several chains for each question, of which the PRM picks one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from pydantic import PositiveFloat, PositiveInt

from apex.agents.method import Kit
from apex.agents.stepwise import ChainPolicy
from apex.core import Cost, Episode


@dataclass(frozen=True)
class BestOfN:
    """The chain with the largest share of good steps wins. Every chain and every critique is paid for."""

    samples: PositiveInt = 4
    """The first is greedy, and wins ties."""
    temperature: PositiveFloat = 1.0

    needs_gold_plans = False
    uses = ("stepper", "prm")
    lessons = ("next", "stop")

    def answer(self, questions: Sequence[str], kit: Kit) -> list[Episode]:
        policy, more = ChainPolicy(kit.stepper(), kit.environment), self.samples - 1
        greedy, sampled = policy.plan(questions), policy.plan(questions, more, self.temperature, kit.seed)
        groups = [[first, *sampled[i * more : (i + 1) * more]] for i, first in enumerate(greedy)]
        reviews, chosen = iter(kit.prm().good_steps([episode for group in groups for episode in group])), []
        for group in groups:
            judged = [(episode, *next(reviews)) for episode in group]
            spent = sum((episode.cost + cost for episode, _, cost in judged), Cost())
            chosen.append(replace(max(judged, key=lambda each: fmean(each[1]))[0], cost=spent))
        return chosen
