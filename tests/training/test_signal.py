"""What keeps a signal in RL's batches: dynamic sampling, the entropy guard and step-level credit."""

import json
from dataclasses import replace

import pytest
from support.planners import LONG, QUESTIONS, SCHEME, undecided

from apex.core import Episode, Example, Passage, Plan, Round, Score, StepResult
from apex.training import Collector, GrpoSettings, OptimizerSettings, Problem, Rollout, group_advantages
from apex.training.one_step_plans import one_step_examples
from rewards import SupportRecall


def collector(model, **changes):
    settings = GrpoSettings(OptimizerSettings(1e-3), questions=2, samples=2, **changes)
    return Collector(undecided(model), Problem(QUESTIONS, (), SCHEME), settings)


def test_dynamic_sampling_draws_until_enough_groups_are_not_tied_and_trains_on_those_alone(tiny):
    plain, dynamic = collector(tiny("llama")), collector(tiny("llama"), max_draws=30)
    assert any(not all(plain.collect(step).advantages) for step in (1, 2, 3))
    for batch in map(dynamic.collect, (1, 2, 3)):
        assert all(batch.advantages) and 4 <= len(batch.turns) <= 6
        assert batch.metrics["groups"] * (1 - batch.metrics["tied_groups"]) == pytest.approx(len(batch.turns) / 2)


def test_the_temperature_rises_while_entropy_is_low_and_stops_at_twice_its_setting(tiny):
    guarded, free = collector(tiny("llama"), temperature=0.1, min_entropy=9), collector(tiny("llama"), min_entropy=1e-9)
    temperatures = [guarded.collect(step).temperature for step in range(1, 11)]
    assert temperatures == sorted(temperatures) and (temperatures[0], temperatures[-1]) == (0.1, 0.2)
    assert {free.collect(step).temperature for step in (1, 2, 3)} == {1.0}


def test_a_restored_collector_goes_on_with_the_same_questions_and_temperature(tiny):
    straight, resumed = (collector(tiny("llama"), max_draws=30, min_entropy=9) for _ in range(2))
    straight.collect(1), straight.collect(2)
    assert straight.snapshot()["extra_draws"]
    resumed.restore(json.loads(json.dumps(straight.snapshot())))
    assert resumed.collect(3).turns == straight.collect(3).turns


def test_step_credit_moves_only_the_tokens_of_the_steps_that_differ():
    def rollout(total, *found):
        steps = [{"evidence": value} for value in found]
        episode, tokens = Episode("Q?", Plan(LONG.split("\n"))), [0, 0, 1, None]
        return Rollout(QUESTIONS[0], episode, Score(total, {}), {"evidence": 0.5}, lambda: steps, lambda: tokens)

    group = [rollout(1, 1, 1), rollout(0, 1, 0)]
    assert group_advantages(group, scale_advantages=False, step_credit=2) == [
        [0.5, 0.5, 1, 0.5],
        [-0.5, -0.5, -1, -0.5],
    ]
    assert group_advantages([group[0]] * 2, step_credit=2) == [0, 0]


def test_a_step_earns_for_evidence_that_no_earlier_step_found():
    first, second, other = (Passage(name, name, name) for name in "abc")
    steps = [StepResult(n, "", "", (Round("", (p,)),)) for n, p in enumerate((first, first, other, second), 1)]
    example = Example("1", "Q?", (), supports=(first, second))
    assert SupportRecall().score_steps([example], [Episode("Q?", None, steps=tuple(steps))]) == [[1, 0, 0, 1]]


def test_one_step_plans_come_from_first_steps_and_from_questions_with_one_passage():
    passage = Passage("a", "a", "a")
    simple = Example("1", "who sang it", ("A",), supports=(passage,))
    hard = replace(simple, question="Who sang the other?", supports=(passage, Passage("b", "b", "b")))
    found = one_step_examples(QUESTIONS, [*QUESTIONS, simple, hard], 9, seed=0)
    assert [(e.question, e.plan.steps) for e in found] == [(q, (q,)) for q in ("Who directed it?", "who sang it")]
    assert len(one_step_examples(QUESTIONS, [simple], 1, seed=0)) == 1
