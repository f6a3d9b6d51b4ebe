"""Steps for the PRM to learn from and be measured on: a planner's own, and gold ones with one thing wrong."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from random import Random
from statistics import fmean
from typing import Any, Literal

from apex.agents.chains import Chain
from apex.agents.stepwise import ChainPolicy
from apex.core import Environment, Example, Round, State, StepOptions, StepResult, strict_f1, strict_match
from apex.core.evidence import mentions
from apex.core.names import NAME
from apex.core.plan import fill
from apex.methods.pro_step.prm import Verdict, states_of
from apex.training.gold_chains import OtherRelations, gold_chain, prefix, subject

Kind = Literal["sampled", "gold", "wrong_step", "astray", "wrong_answer", "early_answer", "no_evidence"]


@dataclass(frozen=True)
class Case:
    """A step for the PRM to judge, as the state just after it, with the question that it belongs to."""

    example: Example
    state: State
    kind: Kind
    """How it was made. Its label is a separate matter."""


def sampled_cases(
    examples: Sequence[Example], policy: ChainPolicy, samples: int, temperature: float, seed: int
) -> list[Case]:
    """Return the distinct steps of chains that the policy samples."""
    episodes = policy.plan([example.question for example in examples], samples, temperature, seed)
    cases = {(i // samples, state): None for i, episode in enumerate(episodes) for state in states_of(episode)}
    return [Case(examples[position], state, "sampled") for position, state in cases]


def built_cases(
    examples: Sequence[Example], other: OtherRelations, environment: Environment, options: StepOptions, seed: int
) -> list[Case]:
    """Return gold steps, and steps with one thing wrong. Each is really run, for the passages and answer it gets."""

    def run(asked: Sequence[tuple[Case, str]]) -> list[Case]:
        asked = [(case, text) for case, text in asked if text]
        asks = [(Chain(case.state, ("",) * len(case.state.steps)).ask(text, options),) for case, text in asked]
        states = environment.step([case.state for case, _ in asked], asks)
        return [replace(case, state=State(s.question, s.steps)) for (case, _), s in zip(asked, states, strict=True)]

    def at(example: Example, done: int, kind: Kind) -> Case:
        return Case(example, prefix(gold_chain(example), done), kind)

    random = Random(seed)
    gold = run([(at(e, done, "gold"), step.text) for e in examples for done, step in enumerate(gold_chain(e).steps)])
    places = [(e, done) for e in examples for done in random.sample(range(len(e.steps)), min(2, len(e.steps)))]
    wrong = run([(at(e, done, "wrong_step"), _wrong_step(e, done, other, random)) for e, done in places])
    wrong = [case for case in wrong if not _has_gold_answer(case)]
    astray = [replace(case, kind="astray") for case in wrong if case.state.steps[-1].answer and random.random() < 0.6]
    onward = [(case, _using(case.example, len(case.state.steps) - 1, case.state.steps[-1].answer)) for case in astray]
    ended = [replace(c, state=replace(c.state, answer=c.state.steps[-1].answer)) for c, text in onward if not text]
    damaged = [each for case in gold for each in _damaged(case, random)]
    return gold + wrong + run(onward) + ended + damaged + [case for e in examples for case in _endings(e, random)]


def _has_gold_answer(case: Case) -> bool:
    """Whether a step that was meant to be wrong got the gold answer, and so may be the gold one reworded."""
    return bool(strict_match(case.state.steps[-1].answer, [case.example.steps[len(case.state.steps) - 1].answer]))


def _wrong_step(example: Example, done: int, other: OtherRelations, random: Random) -> str:
    """Return a step that skips a hop, repeats an earlier one, or asks another relation, if possible a true one."""
    name, draw = subject(example, done), random.random()
    if draw < 0.5 and name and (skipping := _using(example, done, name)):
        return skipping
    if draw > 0.92 and done:
        return random.choice(gold_chain(example).steps[:done]).text
    rivals = other.rivals(example, done)
    return random.choice(rivals) if rivals and random.random() < 0.7 else other(example, done, random)


def _using(example: Example, position: int, answer: str) -> str:
    """Return the first gold step that depends on this one, with `answer` filled in, or "" if none does."""
    assert example.plan
    answers = {number: step.answer for number, step in enumerate(example.steps, 1)} | {position + 1: answer}
    users = (
        text for text, parents in zip(example.plan.steps, example.plan.parents, strict=True) if position in parents
    )
    return fill(next(users, ""), answers)


def _damaged(case: Case, random: Random) -> Iterator[Case]:
    """Sometimes yield a gold step without its evidence, or with another name from the passages as its answer."""
    *earlier, step = case.state.steps
    gold, draw = case.example.steps[len(earlier)], random.random()

    def as_(kind: Kind, changed: StepResult) -> Case:
        return Case(case.example, State(case.state.question, (*earlier, replace(changed, failed=False))), kind)

    if draw < 0.15 and gold.evidence:
        rest = tuple(p for p in step.passages if p not in gold.evidence and not mentions(p, gold.answer))
        yield as_("no_evidence", replace(step, answer=gold.answer, rounds=(Round(step.text, rest),)))
    elif draw > 0.7:
        names = [name for p in step.passages[:2] for sentence in p.text.split(". ") for name in NAME.findall(sentence)]
        if names := [name for name in names if len(name) > 3 and strict_f1(name, [gold.answer]) <= 0.5]:
            yield as_("wrong_answer", replace(step, answer=random.choice(names).rstrip(".")))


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
    """Return, overall and by kind, the share of good steps that pass and of bad ones that are rejected."""
    rows = [(case.kind, label.good, verdict.good) for (case, label), verdict in zip(labelled, verdicts, strict=True)]
    found = {}
    for kind in ("all", *dict.fromkeys(kind for kind, _, _ in rows)):
        good, bad = ([v == g for k, g, v in rows if g == side and kind in ("all", k)] for side in (True, False))
        passed, rejected = (fmean(side) if side else None for side in (good, bad))
        balanced = None if passed is None or rejected is None else (passed + rejected) / 2
        counts = {"good": len(good), "bad": len(bad)}
        found[kind] = counts | {"passed": passed, "rejected": rejected, "balanced_accuracy": balanced}
    return found
