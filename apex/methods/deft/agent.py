"""`method=deft`: self-contained sub-questions, one at a time, with every other choice left to the decision model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from apex.agents.chains import Chain, finish, look, walk
from apex.agents.method import MethodContext
from apex.agents.stepwise_planner import said_before
from apex.core import Episode, State
from apex.core.hashing import seed_stream
from apex.methods.deft.decider import Decider, Probability


@dataclass(frozen=True)
class DeFt:
    """DeFT-RAG's way of answering. Each threshold is the least probability for yes; relevance has the sieve's."""

    suffices: Probability = 0.7
    enough: Probability = 0.5
    same: Probability = 0.8
    reader_declines: bool = True
    """Whether the reader may still decline a passage that was judged relevant."""

    needs_gold_plans = False
    recipe = "experiment=deft"
    uses = ("stepwise", "decider")
    lessons = ("next",)

    def answer(self, questions: Sequence[str], context: MethodContext) -> list[Episode]:
        planner, decider = context.stepwise(), Decider.load(*context.model("decider"))
        environment = context.environment
        own = look(questions, planner.settings.passages, environment, reads=True)
        verdicts = decider.suffices([(state.question, state.steps[0].passages) for state in own])
        chains = [
            Chain(state, (state.question,), end="enough").with_cost(cost)
            if probability >= self.suffices and state.steps[0].passages
            else Chain(State(state.question, cost=state.cost + cost))
            for state, (probability, cost) in zip(own, verdicts, strict=True)
        ]
        at_once = [bool(chain.end) for chain in chains]
        propose = partial(
            planner.propose,
            seeds=seed_stream(context.seed),
            repeats=partial(self._repeats, decider),
            force_answer=not self.reader_declines,
        )
        chains = walk(chains, propose, partial(self._stops, decider), environment, planner.settings.max_steps)
        answers = [
            state.steps[0].answer if direct or not chain.end or not chain.state.facts else None
            for chain, state, direct in zip(chains, own, at_once, strict=True)
        ]
        ended = zip(finish(chains, environment, answers), own, answers, strict=True)
        return [e if answer is None else replace(e, own_passages=state.steps[0].passages) for e, state, answer in ended]

    def _stops(self, decider: Decider, chains: Sequence[Chain]) -> list[tuple[Chain, bool]]:
        """Judge whether each chain knows enough. One whose last step failed has learnt nothing, and goes on."""
        judged = [(chain, False) for chain in chains]
        asked = [i for i, chain in enumerate(chains) if not chain.state.steps[-1].failed]
        verdicts = decider.enough([(chains[i].state.question, chains[i].state.facts) for i in asked])
        for i, (probability, cost) in zip(asked, verdicts, strict=True):
            judged[i] = chains[i].with_cost(cost), probability >= self.enough
        return judged

    def _repeats(self, decider: Decider, proposed: Sequence[tuple[Chain, str]]) -> list[tuple[Chain, bool]]:
        """Judge whether each sub-question is a repeat. A failed one may be reworded, and an answered one may not."""
        judged = said_before(proposed)
        pairs = [
            (i, (fact.question, text))
            for i, (chain, text) in enumerate(proposed)
            for fact in (chain.state.facts if text and not judged[i][1] else ())
        ]
        for (i, _), (probability, cost) in zip(pairs, decider.same([pair for _, pair in pairs]), strict=True):
            judged[i] = judged[i][0].with_cost(cost), judged[i][1] or probability >= self.same
        return judged
