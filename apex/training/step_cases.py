"""Steps for the PRM to learn from and be measured on: a planner's own, and gold ones with one thing wrong."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from random import Random
from statistics import fmean
from typing import Any, Literal

from apex.agents.chains import Chain
from apex.agents.prm import Verdict, states_of
from apex.agents.stepwise import ChainPolicy
from apex.core import Environment, Example, Manner, Round, State, StepResult, exact_match
from apex.core.evidence import mentions
from apex.core.names import NAME
from apex.training.gold_chains import OtherRelations, gold_chain, prefix, subject

Kind = Literal["sampled", "gold", "wrong_step", "wrong_answer", "early_answer", "no_evidence"]


@dataclass(frozen=True)
class Case:
    example: Example
    state: State
    kind: Kind
    """How it was made. Its label is a separate matter."""


def sampled_cases(
    examples: Sequence[Example], policy: ChainPolicy, samples: int, temperature: float, seed: int
) -> list[Case]:
    episodes = policy.plan([example.question for example in examples], samples, temperature, seed)
    cases = {(i // samples, state): None for i, episode in enumerate(episodes) for state in states_of(episode)}
    return [Case(examples[position], state, "sampled") for position, state in cases]


def built_cases(
    examples: Sequence[Example], other: OtherRelations, environment: Environment, manner: Manner, seed: int
) -> list[Case]:
    """Each step is really run, so that a wrong one has the passages and the answer that it would get."""
    random, asked = Random(seed), list[tuple[Case, str]]()
    for example in examples:
        chain = gold_chain(example)
        for done, step in enumerate(chain.steps):
            asked.append((Case(example, prefix(chain, done), "gold"), step.text))
        for done in random.sample(range(len(chain.steps)), min(2, len(chain.steps))):
            if text := _wrong_step(example, done, other, random):
                asked.append((Case(example, prefix(chain, done), "wrong_step"), text))
    asks = [(Chain(case.state, ("",) * len(case.state.steps)).ask(text, manner),) for case, text in asked]
    states = environment.step([case.state for case, _ in asked], asks)
    cases = [replace(case, state=State(s.question, s.steps)) for (case, _), s in zip(asked, states, strict=True)]
    cases = [case for case in cases if case.kind == "gold" or not _has_gold_answer(case)]
    damaged = [each for case in cases if case.kind == "gold" for each in _damaged(case, random)]
    return cases + damaged + [case for example in examples for case in _endings(example, random)]


def _has_gold_answer(case: Case) -> bool:
    """A step that was meant to be wrong may then be the gold one in other words."""
    return bool(exact_match(case.state.steps[-1].answer, [case.example.steps[len(case.state.steps) - 1].answer]))


def _wrong_step(example: Example, done: int, other: OtherRelations, random: Random) -> str:
    """Another relation; a later step's, too soon; or an earlier step again."""
    steps, draw = gold_chain(example).steps, random.random()
    own, later = subject(example, done), subject(example, min(done + 1, len(steps) - 1))
    if draw < 0.25 and own and later and later != own:
        return steps[done + 1].text.replace(later, own)
    return random.choice(steps[:done]).text if draw > 0.9 and done else other(example, done, random)


def _damaged(case: Case, random: Random) -> Iterator[Case]:
    """Now and then: the right answer without its evidence, or another name from the passages in its place."""
    *earlier, step = case.state.steps
    gold, draw = case.example.steps[len(earlier)], random.random()

    def as_(kind: Kind, changed: StepResult) -> Case:
        return Case(case.example, State(case.state.question, (*earlier, replace(changed, failed=False))), kind)

    if draw < 0.25 and gold.evidence:
        rest = tuple(p for p in step.passages if p not in gold.evidence and not mentions(p, gold.answer))
        yield as_("no_evidence", replace(step, answer=gold.answer, rounds=(Round(step.text, rest),)))
    elif draw > 0.75 and (names := [n for p in step.passages[:1] for n in NAME.findall(p.text) if n != gold.answer]):
        yield as_("wrong_answer", replace(step, answer=random.choice(names)))


def _endings(example: Example, random: Random) -> Iterator[Case]:
    chain, right = gold_chain(example), example.answers[0]
    yield Case(example, replace(chain, answer=right), "gold")
    if len(chain.steps) > 1:
        short, draw = prefix(chain, random.randrange(1, len(chain.steps))), random.random()
        if draw < 0.5:
            yield Case(example, replace(short, answer=short.steps[-1].answer), "early_answer")
        elif draw < 0.8:
            yield Case(example, replace(short, answer=right), "no_evidence")
        else:
            yield Case(example, replace(chain, answer=short.steps[-1].answer), "wrong_answer")


def agreement(labelled: Sequence[tuple[Case, Verdict]], verdicts: Sequence[Verdict]) -> dict[str, Any]:
    """For all the cases and for each kind: the share of good steps that pass, and of bad ones that are rejected."""
    rows = [(case.kind, label.good, verdict.good) for (case, label), verdict in zip(labelled, verdicts, strict=True)]
    found = {}
    for kind in ("all", *dict.fromkeys(kind for kind, _, _ in rows)):
        good, bad = ([v == g for k, g, v in rows if g == side and kind in ("all", k)] for side in (True, False))
        passed, rejected = (fmean(side) if side else None for side in (good, bad))
        balanced = None if passed is None or rejected is None else (passed + rejected) / 2
        counts = {"good": len(good), "bad": len(bad)}
        found[kind] = counts | {"passed": passed, "rejected": rejected, "balanced_accuracy": balanced}
    return found
