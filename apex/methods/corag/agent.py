"""`method=corag`: a chain of sub-queries, then an answer from the chain and the question's own passages."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from statistics import fmean
from typing import Literal

from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

from apex.agents.chains import Chain, advance, finish, look, walk
from apex.agents.method import MethodContext
from apex.agents.stepwise_planner import StepwisePlanner
from apex.core import Ask, Cost, Environment, Episode, State
from apex.core.hashing import seed_stream


@dataclass(frozen=True)
class CoRag:
    """CoRAG's way of answering, with one of three decodings. The cost counts every chain that was tried."""

    decoding: Literal["greedy", "best_of_n", "tree"] = "greedy"
    samples: PositiveInt = 4
    """The chains of `best_of_n`, or the expansions of `tree`. The first is greedy."""
    rollouts: PositiveInt = 2
    rollout_steps: NonNegativeInt = 2
    temperature: PositiveFloat = 0.7
    stop_bias: float = 0.0
    """A number that is added to the logit of stopping."""

    needs_gold_plans = False
    recipe = "experiment=corag"
    uses = ("stepwise", "chains")
    lessons = ("next", "stop", "guess")

    def answer(self, questions: Sequence[str], context: MethodContext) -> list[Episode]:
        planner, environment = context.stepwise(), context.environment
        decoder = _Decoder(self, planner, environment, seed_stream(context.seed))
        chains = getattr(decoder, self.decoding)([Chain(State(question)) for question in questions])
        found = look(questions, planner.settings.passages, environment)
        chains = [chain.with_cost(state.cost) for chain, state in zip(chains, found, strict=True)]
        answered = planner.answer(chains, own := [state.steps[0].passages for state in found])
        episodes = finish([chain for chain, _ in answered], environment, [answer for _, answer in answered])
        return [replace(episode, own_passages=passages) for episode, passages in zip(episodes, own, strict=True)]


class _Decoder:
    def __init__(self, method: CoRag, planner: StepwisePlanner, environment: Environment, seeds: Iterator[int]) -> None:
        self._method, self._planner, self._environment = method, planner, environment
        self._propose = partial(planner.propose, seeds=seeds)
        self._judge = partial(planner.stops, bias=method.stop_bias)
        self._limit = planner.settings.max_steps

    def greedy(self, chains: Sequence[Chain]) -> list[Chain]:
        return self._walk(chains, 0.0, self._limit)

    def best_of_n(self, chains: Sequence[Chain]) -> list[Chain]:
        more = self._method.samples - 1
        tried = self.greedy(chains) + self._walk(list(chains) * more, self._method.temperature, self._limit)
        scored = [
            (chain.with_cost(cost), d) for chain, (d, cost) in zip(tried, self._planner.doubts(tried), strict=True)
        ]
        return [_least_doubtful(scored[i :: len(chains)], Cost()) for i in range(len(chains))]

    def tree(self, chains: Sequence[Chain]) -> list[Chain]:
        """Search breadth first, and keep of each chain's distinct expansions the one whose rollouts doubt least."""
        chains = list(chains)
        while open_ := [i for i, chain in enumerate(chains) if not chain.end and len(chain.asked) < self._limit]:
            expansions = self._expand([chains[i] for i in open_])
            grown = iter(advance([pair for own in expansions for pair in own], self._judge, self._environment))
            children = [[next(grown) for _ in own] for own in expansions]
            valued = iter(self._value([child for own in children if own[1:] for child in own]))
            for i, own in zip(open_, children, strict=True):
                scored = [next(valued) for _ in own] if own[1:] else [(own[0], 0.0)]
                chains[i] = _least_doubtful(scored, chains[i].state.cost)
        return chains

    def _expand(self, chains: Sequence[Chain]) -> list[list[tuple[Chain, Ask | None]]]:
        forks, method = [chain.fork() for chain in chains], self._method
        drawn = self._propose(forks) + self._propose(forks * (method.samples - 1), temperature=method.temperature)
        expansions = []
        for i, fork in enumerate(forks):
            own = drawn[i :: len(forks)]
            asks: list[Ask | None] = list(dict.fromkeys(ask for _, ask in own if ask))
            first, *others = asks or [None]
            spent = sum((chain.state.cost for chain, _ in own), Cost())
            expansions.append([(fork.with_cost(spent), first), *((fork, ask) for ask in others)])
        return expansions

    def _value(self, chains: Sequence[Chain]) -> list[tuple[Chain, float]]:
        """Return each chain, with the cost of its rollouts added, and their mean doubt."""
        method = self._method
        forks = [chain.fork() for chain in chains] * method.rollouts
        limits = [min(self._limit, len(fork.asked) + method.rollout_steps) for fork in forks]
        rolled = self._walk(forks, method.temperature, limits)
        ends = [(d, end.state.cost + cost) for end, (d, cost) in zip(rolled, self._planner.doubts(rolled), strict=True)]
        own = [ends[i :: len(chains)] for i in range(len(chains))]
        return [
            (chain.with_cost(sum((cost for _, cost in found), Cost())), fmean(doubt for doubt, _ in found))
            for chain, found in zip(chains, own, strict=True)
        ]

    def _walk(self, chains: Sequence[Chain], temperature: float, limit: int | Sequence[int]) -> list[Chain]:
        return walk(chains, partial(self._propose, temperature=temperature), self._judge, self._environment, limit)


def _least_doubtful(scored: Sequence[tuple[Chain, float]], earlier: Cost) -> Chain:
    best = min(scored, key=lambda pair: pair[1])[0]
    return best.fork().with_cost(sum((chain.state.cost for chain, _ in scored), earlier))
