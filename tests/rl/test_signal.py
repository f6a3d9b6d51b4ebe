"""What keeps a signal in RL's batches: dynamic sampling, the entropy guard and step-level credit."""

import json
import math
from dataclasses import replace

import pytest
import torch
from support.planners import LONG, QUESTIONS, Lines, batch_of, configured, grpo, run_rl, undecided, weights

from apex.core import Cost, Episode, Example, Passage, Plan, Round, Score, StepResult, Turn
from apex.models import Tuning
from apex.rl.records import Batch, Group
from apex.rl.replay import ReplayBuffer, SelfImitationSettings
from apex.rl.update import PolicyUpdate, UpdateSettings
from apex.training import OptimizerSettings, PolicyTokens, Rollout, clipped_loss, group_advantages
from apex.training.one_step_plans import one_step_examples
from rewards import Scheme, Structure, SupportRecall, Thrift, Weighted


def small(model, **changes):
    return grpo(model, undecided(model), samples=2, **changes)


def batches(loop, *steps):
    return [batch_of(loop, step)[0] for step in steps]


def test_dynamic_sampling_draws_until_enough_groups_are_not_tied_and_trains_on_those_alone(tiny):
    assert any(not all(batch.advantages) for batch in batches(small(tiny("llama")), 1, 2, 3))
    for batch in batches(small(tiny("llama"), max_draws=30), 1, 2, 3):
        assert all(batch.advantages) and 4 <= len(batch.turns) <= 6
        assert batch.metrics["groups"] * (1 - batch.metrics["tied_groups"]) == pytest.approx(len(batch.turns) / 2)


def test_the_temperature_rises_while_entropy_is_low_and_stops_at_twice_its_setting(tiny):
    guarded, free = small(tiny("llama"), temperature=0.1, min_entropy=9), small(tiny("llama"), min_entropy=1e-9)
    temperatures = [batch.temperature for batch in batches(guarded, *range(1, 11))]
    assert temperatures == sorted(temperatures) and (temperatures[0], temperatures[-1]) == (0.1, 0.2)
    assert {batch.temperature for batch in batches(free, 1, 2, 3)} == {1.0}


def test_a_restored_loop_goes_on_with_the_same_questions_and_temperature(tiny):
    straight, resumed = (small(tiny("llama"), max_draws=30, min_entropy=9) for _ in range(2))
    batches(straight, 1, 2)
    assert straight.snapshot()["extra_draws"]
    resumed.restore(json.loads(json.dumps(straight.snapshot())))
    assert batches(resumed, 3) == batches(straight, 3)


@pytest.mark.parametrize("weight", [0.5, 50])
def test_step_credit_moves_only_the_tokens_of_the_steps_that_differ_on_the_scale_of_the_plans(weight):
    def rollout(total, *found):
        steps = [{"evidence": value} for value in found]
        episode, tokens = Episode("Q?", Plan(LONG.split("\n"))), [0, 0, 1, None]
        return Rollout(QUESTIONS[0], episode, Score(total, {}), {"evidence": weight}, steps, tokens)

    group = [rollout(1, 1, 1), rollout(0, 1, 0)]
    better, worse = group_advantages(group, scale_advantages=False, step_credit=2)
    assert better == pytest.approx([0.5, 0.5, 0.5 + 2 * 0.5 * 2**0.5, 0.5]) and worse == [-value for value in better]
    assert group_advantages([group[0]] * 2, step_credit=2) == [0, 0]


def test_a_step_earns_for_evidence_that_no_earlier_step_found():
    first, second, other = (Passage(name, name, name) for name in "abc")
    steps = [StepResult(n, "", "", (Round("", (p,)),)) for n, p in enumerate((first, first, other, second), 1)]
    example = Example("1", "Q?", (), supports=(first, second))
    assert SupportRecall().score_steps([example], [Episode("Q?", None, steps=tuple(steps))]) == [[1, 0, 0, 1]]


def test_a_plan_is_not_paid_for_what_the_search_for_the_question_found():
    first, second = (Passage(name, name, name) for name in "ab")
    episode = Episode("Q?", None, steps=(StepResult(1, "", "", (Round("", (first,)),)),), own_passages=(second,))
    assert Thrift().score([], [replace(episode, plan=Plan(("Q?",)), cost=Cost(searches=2))]) == [pytest.approx(0.925)]
    assert SupportRecall().score([Example("1", "Q?", (), supports=(first, second))], [episode]) == [0.5]


def test_one_step_plans_come_from_first_steps_and_from_questions_with_one_passage():
    passage = Passage("a", "a", "a")
    simple = Example("1", "who sang it", ("A",), supports=(passage,))
    hard = replace(simple, question="Who sang the other?", supports=(passage, Passage("b", "b", "b")))
    found = one_step_examples(QUESTIONS, [*QUESTIONS, simple, hard], 9, seed=0)
    assert [(e.question, e.plan.steps) for e in found] == [(q, (q,)) for q in ("Who directed it?", "who sang it")]
    assert len(one_step_examples(QUESTIONS, [simple], 1, seed=0)) == 1


def sampled(reward, token):
    episode = Episode("Q?", None, turns=(Turn("planner", (1,), (token,), (-1.0,)),))
    return Rollout(QUESTIONS[0], episode, Score(reward, {"a": 0, "absent": None}), {"a": 2, "absent": 5})


def buffer_of(groups, **settings):
    buffer = ReplayBuffer(SelfImitationSettings(**settings))
    for rewards in groups:
        group = [sampled(reward, token) for token, reward in enumerate(rewards)]
        buffer.add([Group(group, group_advantages(group, scale_advantages=False))])
    return buffer


def test_the_best_of_a_group_is_replayed_with_how_much_better_it_was():
    groups = (2, 2), (1, 0), (1, 2, 0)
    buffer, restored = buffer_of(groups, plans=9), buffer_of((), plans=9)
    restored.restore(json.loads(json.dumps(buffer.snapshot())))
    assert buffer.draw(0) == restored.draw(0)
    assert {(turn.ids, gain) for turn, gain in buffer.draw(0)} == {((0,), 0.5), ((1,), 1)}
    assert buffer_of(groups, plans=9, min_reward=0.9).draw(0) == [(Turn("planner", (1,), (1,)), 1)]


def test_a_plan_is_drawn_in_proportion_to_its_advantage():
    buffer = buffer_of([(0.2, 0), (0, 1.8)], plans=1)
    assert sum(buffer.draw(seed)[0][1] > 0.5 for seed in range(1000)) == pytest.approx(900, abs=30)


def test_a_plan_is_not_replayed_in_the_update_that_sampled_it(tiny):
    first, second = batches(small(tiny("llama"), max_draws=30, self_imitation=SelfImitationSettings(plans=9)), 1, 2)
    assert not first.replayed and len(second.replayed) == len(first.turns) / 2


@pytest.mark.parametrize("average", ["token", "sequence", "constant"])
def test_replay_adds_to_the_loss_and_leaves_the_policy_and_kl_terms_as_they_are(tiny, average):
    turn, replayed = Turn("", (5, 6), (7, 8, 0)), Turn("", (5, 9), (10, 11, 0))

    def update(turns, advantages, imitated=(), kl_weight=0.5):
        (model := tiny("llama")).tune(Tuning(0))
        imitation = SelfImitationSettings(weight=2)
        settings = UpdateSettings(OptimizerSettings(1e-3), average, kl_weight, self_imitation=imitation)
        updating = PolicyUpdate(model, settings)
        with torch.no_grad():
            for weight in model.network.parameters():
                weight.mul_(1.1)  # Away from the reference.
        return updating(Batch(1, turns, advantages, 4, replayed=imitated))

    alone, both = update([turn], [-1.0]), update([turn], [-1.0], [(replayed, 0.75)])
    assert alone["kl"] > 0 and (both["loss"], both["kl"]) == (alone["loss"], alone["kl"])
    imitating, sampling = update([turn], [0.0], [(replayed, 0.75)], 0), update([replayed], [1.5], kl_weight=0)
    assert imitating["grad_norm"] == pytest.approx(sampling["grad_norm"]) and imitating["self_imitation"] > 0


class Constant:
    needs = frozenset()

    def score(self, examples, episodes):
        return [1.0] * len(episodes)


def test_the_default_update_depends_neither_on_the_rewards_scale_nor_on_a_term_that_ranks_nothing(tiny):
    def trained(**terms):
        model = tiny("llama")
        trainer = configured(model, undecided(model), "rl.steps=4", scheme=Scheme(terms))
        start, log = weights(model), Lines()
        run_rl(trainer, log)
        assert log.lines[4]["self_imitation"] > 0
        return weights(model) - start

    moved = trained(structure=Weighted(Structure(), 1))
    others = [trained(structure=Weighted(Structure(), weight)) for weight in (1e-6, 10)]
    others.append(trained(structure=Weighted(Structure(), 1), constant=Weighted(Constant(), 3)))
    assert moved.norm() > 0.1 and all((other - moved).norm() < 1e-3 * moved.norm() for other in others)


def test_the_sequence_ratio_keeps_each_tokens_own_advantage():
    logprobs = torch.tensor([-1.0, -2.0], requires_grad=True)
    old, advantages = torch.tensor([-1.1, -2.0]), torch.tensor([1.0, -1.0])
    tokens = PolicyTokens(logprobs, old, advantages, torch.ones(2), torch.zeros(2, dtype=torch.long))
    clipped_loss(tokens, ratio="sequence")[0].backward()
    assert logprobs.grad.tolist() == pytest.approx([-math.exp(0.05), math.exp(0.05)])
