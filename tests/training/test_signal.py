"""What keeps a signal in RL's batches: dynamic sampling, the entropy guard and step-level credit."""

import json
from dataclasses import replace

import pytest
from support.planners import LONG, QUESTIONS, SCHEME, undecided

from apex.core import Episode, Example, Passage, Plan, Round, Score, StepResult, Turn
from apex.models import Tuning
from apex.training import Collector, GrpoSettings, OptimizerSettings, Problem, Rollout, group_advantages
from apex.training.one_step_plans import one_step_examples
from apex.training.policy_update import PolicyUpdate, UpdateSettings
from apex.training.self_imitation import SelfImitationSettings, SuccessBuffer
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


def test_the_buffer_keeps_the_best_of_a_group_only_if_some_succeeded_and_some_did_not():
    def rollout(reward, token):
        episode = Episode("Q?", None, turns=(Turn("planner", (1,), (token,), (-1.0,)),))
        return Rollout(
            QUESTIONS[0], episode, Score(reward, {"a": 0, "absent": None}), {"a": 2, "absent": 5}, list, list
        )

    buffer, restored = (SuccessBuffer(SelfImitationSettings(plans=9)) for _ in range(2))
    for rewards in ((2, 1.9), (1.7, 0), (1.9, 2, 0)):
        buffer.add([rollout(reward, token) for token, reward in enumerate(rewards)])
    restored.restore(json.loads(json.dumps(buffer.snapshot())))
    assert buffer.draw(0) == restored.draw(0) == [Turn("planner", (1,), (1,))]


def test_an_imitated_turn_has_the_gradient_of_a_turn_with_that_advantage(tiny):
    turns, ended = [Turn("", (5, 6), (7, 8, 0)), Turn("", (5, 9), (10, 0))], []
    settings = UpdateSettings(OptimizerSettings(1e-3), self_imitation=SelfImitationSettings(weight=2))
    for given, advantages, imitated in ((turns, [-1.0, 2.0], ()), (turns[:1], [-1.0], turns[1:])):
        (model := tiny("llama")).tune(Tuning(0))
        ended.append(PolicyUpdate(model, settings)(given, advantages, 1, imitated=imitated))
    assert ended[0]["grad_norm"] == pytest.approx(ended[1]["grad_norm"]) and ended[1]["self_imitation"] > 0
