"""CoRAG's rejection sampling: chains for questions of which only the final answer is known."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from random import Random
from statistics import fmean

from apex.agents.chains import Chain, walk
from apex.agents.stepwise_planner import StepwisePlanner
from apex.core import Environment, State, strict_match
from apex.core.errors import require
from apex.core.hashing import seed_stream

Known = tuple[str, tuple[str, ...]]
"""A question, and its gold answer with the aliases."""


@dataclass(frozen=True)
class RejectionSettings:
    """The settings for sampling chains."""

    samples: int
    """The most chains for one question."""
    wave: int
    """How many chains are drawn at once. A question gets no more once one has reached the answer."""
    max_steps: int
    """The most steps in a chain. Each chain's own limit is drawn from 1 to this."""
    temperature: float
    min_logprob: float
    """A chain has reached the answer if a sub-answer is it, or if its mean log-likelihood passes this."""

    def __post_init__(self) -> None:
        for key in ("samples", "wave", "max_steps", "temperature"):
            require(getattr(self, key) > 0, f"{key} must be above 0")
        require(self.min_logprob <= 0, "min_logprob is a log-likelihood, so it must be 0 or less")


@dataclass(frozen=True)
class Kept:
    """The best chain of one question, and whether it reached the answer."""

    state: State
    reached: bool
    best_prefix: int
    """The number of steps after which the answer is likeliest."""
    likelihood: float
    """The log-probability of the answer, given the question and the chain."""


@dataclass(frozen=True)
class _Try(Chain):
    answers: tuple[str, ...] = ()
    likelihoods: tuple[float, ...] = ()
    """The answer's log-probability after each step."""


def best_chains(
    known: Sequence[Known], planner: StepwisePlanner, environment: Environment, settings: RejectionSettings, seed: int
) -> list[Kept | None]:
    """Return each question's likeliest chain, of those that reached the answer or else of all that had a step."""
    random, best = Random(seed), dict[int, Kept]()
    propose = partial(planner.propose, seeds=seed_stream(seed), temperature=settings.temperature)
    for drawn in range(0, settings.samples, settings.wave):
        open_ = [i for i in range(len(known)) if not (i in best and best[i].reached)]
        owners = [i for i in open_ for _ in range(min(settings.wave, settings.samples - drawn))]
        tries = [_Try(State(known[i][0]), answers=known[i][1]) for i in owners]
        caps = [random.randint(1, settings.max_steps) for _ in owners]
        tries = walk(tries, propose, partial(_judge, planner, settings.min_logprob), environment, caps)
        for i, chain in zip(owners, tries, strict=True):
            if found := chain.likelihoods:
                kept = Kept(chain.state, chain.end == "enough", 1 + found.index(max(found)), found[-1])
                best[i] = max(best.get(i, kept), kept, key=lambda each: (each.reached, each.likelihood))
    return [best.get(i) for i in range(len(known))]


def _judge(planner: StepwisePlanner, min_logprob: float, tries: Sequence[_Try]) -> list[tuple[_Try, bool]]:
    replies = planner.likelihoods([each.state for each in tries], [each.answers[0] for each in tries])
    return [
        (
            replace(each, likelihoods=(*each.likelihoods, sum(reply.turn.logprobs))),
            bool(strict_match(each.state.steps[-1].answer, each.answers)) or fmean(reply.turn.logprobs) > min_logprob,
        )
        for each, reply in zip(tries, replies, strict=True)
    ]
