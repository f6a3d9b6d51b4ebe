import copy
import math
import signal
import subprocess
import sys
from functools import partial

import pytest
import torch
from support.planners import (
    LONG,
    QUESTIONS,
    SCHEME,
    SHORT,
    Lines,
    batch_of,
    configured,
    grpo,
    run_rl,
    undecided,
    weights,
)

from apex.core import Prompt, Segment, Turn
from apex.models import Tuning
from apex.models.logprobs import PlainScorer
from apex.rl.questions import QuestionSampler
from apex.rl.records import Batch
from apex.rl.settings import RlSettings
from apex.rl.update import PolicyUpdate, UpdateSettings
from apex.training import (
    Checkpoints,
    Demonstration,
    OptimizerSettings,
    SftSettings,
    SftTrainer,
    clipped_loss,
    fit,
    linear_in_advantage,
)
from apex.training.epoch_sampler import EpochSampler
from apex.training.optimizer import Optimizer

TURNS = [Turn("", (5, 6, 7 + n // 3), (20, 21 + n % 2, *range(30, 30 + n), 0)) for n in range(6)]
ADVANTAGES = [1.0, -0.5, -0.5, 0.0, 2.0, -2.0]


@pytest.mark.parametrize("lora_rank", [0, 8])
@pytest.mark.parametrize("family", ["llama", "t5"])
def test_both_model_families_learn_by_rl(tiny, family, lora_rank):
    model, log = tiny(family), Lines()
    planner = undecided(model)
    assert planner.plan(["Question 0?"])[0].text == SHORT
    trainer = grpo(model, planner, tuning=Tuning(lora_rank), kl_weight=0.01, updates_per_batch=2)
    run_rl(trainer, log)
    assert planner.plan(["Question 0?"])[0].text == LONG
    assert log.lines[25]["reward"] > log.lines[1]["reward"] + 0.3
    assert log.lines[25]["kl"] > 0
    assert {"entropy", "format_rate", "loss", "reward/structure", "weight/format", "time/sample"} <= set(log.lines[1])


def test_questions_with_one_id_keep_their_groups_and_the_sampled_ids_are_trained(tiny):
    model = tiny("gpt2")
    batch, groups = batch_of(grpo(model, undecided(model), temperature=3.0), 1)
    assert [len({rollout.example.question for rollout in group.rollouts}) for group in groups] == [1, 1]
    assert [sum(group.advantages) for group in groups] == pytest.approx([0, 0], abs=1e-9)
    episodes = [rollout.episode for group in groups for rollout in group.rollouts]
    assert batch.turns == [episode.turns[0] for episode in episodes]
    retokenised = model.codec.targets([episode.text for episode in episodes])
    assert any(turn.ids[:-1] != ids[: len(turn.ids) - 1] for turn, ids in zip(batch.turns, retokenised, strict=True))


@pytest.mark.parametrize("name", ["grpo_sil", "dr_grpo", "rloo", "dapo", "gspo"])
def test_every_algorithm_learns(tiny, name):
    model = tiny("llama")
    planner = undecided(model)
    assert planner.plan(["Question 0?"])[0].text == SHORT
    trainer = configured(model, planner, f"algorithm={name}", f"rl.normalize_terms={name == 'dapo'}")
    run_rl(trainer)
    assert planner.plan(["Question 0?"])[0].text == LONG


def test_a_smaller_pool_of_questions_is_part_of_a_larger_one():
    def drawn(most):
        questions = QuestionSampler(QUESTIONS, SCHEME, RlSettings(OptimizerSettings(1), max_questions=most), seed=3)
        return {example.question for step in (1, 2) for example in questions.batch(step)}

    assert [len(drawn(most)) for most in (2, 4, 9, 0)] == [2, 4, 5, 5] and drawn(2) < drawn(4)


@pytest.mark.parametrize(
    ("changes", "ratio"),
    [
        ({}, "token"),
        ({"kl_weight": 0.3}, "token"),
        ({"average": "sequence"}, "sequence"),
        ({"average": "constant"}, "token"),
    ],
)
@pytest.mark.parametrize("family", ["gpt2", "t5"])
def test_the_gradient_does_not_depend_on_the_micro_batches(tiny, family, changes, ratio, monkeypatch):
    found, loss = [], linear_in_advantage(partial(clipped_loss, ratio=ratio))

    def capture(optimizer, step):
        found.append(torch.cat([weight.grad.flatten() for weight in model.trainable().values()]))
        return {}

    monkeypatch.setattr(Optimizer, "apply", capture)
    for budget, scorer in [(1000, PlainScorer()), (1, PlainScorer()), (25, PlainScorer()), (1000, None), (12, None)]:
        model = tiny(family)
        settings = UpdateSettings(OptimizerSettings(1, micro_batch_tokens=budget), **changes)
        update = PolicyUpdate(model, settings, scorer, loss=loss)
        with torch.no_grad():
            for weight in model.network.parameters():
                weight.mul_(1.1)  # Away from the reference, where the KL term has a gradient.
        update(Batch(1, TURNS, ADVANTAGES))
    assert found[0].norm() > 0
    for other in found[1:]:
        torch.testing.assert_close(other, found[0], atol=1e-5, rtol=1e-4)


def test_a_batch_of_ties_and_a_gradient_that_is_not_finite_change_nothing(tiny):
    model = tiny("gpt2")
    before, update = weights(model), PolicyUpdate(model, UpdateSettings(OptimizerSettings(0.1)))
    assert update(Batch(1, TURNS, [0.0] * 6))["loss"] == 0
    assert update(Batch(2, TURNS, [math.inf] * 6))["skipped_updates"] == 1
    assert torch.equal(weights(model), before)


def test_every_item_comes_once_an_epoch():
    order = [position for step in range(1, 6) for position in EpochSampler(10, seed=1).batch(step, 4)]
    assert sorted(order[:10]) == sorted(order[10:]) == list(range(10))
    assert order[:10] != order[10:]


def test_a_balanced_epoch_draws_the_square_root_of_each_group():
    order = EpochSampler(11, seed=1, groups=[range(9), [9], [10]])
    epochs = [sorted(order.batch(step, 5)) for step in range(1, 30)]
    assert all(len(set(epoch)) == 5 and epoch[3:] == [9, 10] for epoch in epochs)
    assert set().union(*epochs) == set(range(11))


@pytest.mark.parametrize("stop_at", [2, 3, 6, 7])  # Five questions, two a step: step 5 ends an epoch.
def test_rl_resumed_equals_a_straight_run(tiny, tmp_path, stop_at):
    def run(folder, log):
        model = tiny("gpt2")
        parts = {"checkpoints": Checkpoints(tmp_path / folder, every=1)}
        loop = grpo(model, undecided(model), QUESTIONS, parts, steps=8, validate_every=4, kl_weight=0.1, decay=True)
        return run_rl(loop, log), weights(model)

    straight, resumed = Lines(), Lines()
    expected = run("straight", straight)
    with pytest.raises(KeyboardInterrupt):
        run("stopped", Lines(stop_at))
    outcome, found = run("stopped", resumed)
    assert resumed.after_step == stop_at - 1
    assert resumed.lines[8]["learning_rate"] == pytest.approx(1e-3 / 8)
    assert outcome == expected[0] and torch.equal(found, expected[1])
    assert resumed.lines[8]["grad_norm"] == straight.lines[8]["grad_norm"]


def test_sft_stops_when_val_stops_improving_and_keeps_the_best_weights(tiny):
    model, log = tiny("gpt2"), Lines()
    train, val = [Demonstration("Q?", "Who directed it?")], [Demonstration("Q?", "Who wrote that book?")]
    trainer = SftTrainer(model, train, val, SftSettings(OptimizerSettings(3e-3), epochs=200, batch_size=1, patience=5))
    outcome = fit(trainer, trainer.schedule, observer=log)
    assert outcome.stopped_early and outcome.steps == outcome.chosen_step + 5
    assert log.lines[outcome.chosen_step]["val_score"] == max(line["val_score"] for line in log.lines.values())
    assert trainer.validate()["val_loss"] == log.lines[outcome.chosen_step]["val_loss"]


@pytest.mark.parametrize("name", ["state.json", "__0_0.distcp", ".metadata"])
def test_a_cut_off_checkpoint_gives_way_to_the_one_before(tmp_path, name):
    checkpoints, found = Checkpoints(tmp_path, every=1, keep=2), torch.zeros(1000)
    for step in (1, 2, 3):
        checkpoints.save(step, {"weights": torch.full((1000,), float(step))}, dict)
    assert checkpoints.steps() == [2, 3]
    newest = tmp_path / "step-000003" / name
    newest.write_bytes(newest.read_bytes()[:40])
    checkpoints.load(checkpoints.latest()["step"], {"weights": found})
    assert set(found.tolist()) == {2}


@pytest.mark.parametrize("operation", ["save", "load"])
def test_ctrl_c_inside_a_checkpoint_is_not_taken_for_a_full_disk_or_damage(operation, tmp_path, monkeypatch):
    checkpoints, tensors = Checkpoints(tmp_path, every=1), {"weight": torch.ones(3)}
    checkpoints.save(1, tensors, dict)
    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(torch, operation, lambda *_, **__: signal.default_int_handler(signal.SIGINT, None))
        checkpoints.save(2, tensors, dict) if operation == "save" else checkpoints.load(1, tensors)
    assert checkpoints.latest()["step"] == 1
    checkpoints.save(2, tensors, dict)
    assert checkpoints.steps() == [1, 2]


def test_a_process_keeps_its_exit_status_while_torch_works_in_the_background():
    script = """
import time, torch
from apex.core.background import in_background
def work():
    while True:
        torch.ones(200, 200) @ torch.ones(200, 200)
in_background(work)
time.sleep(0.2)
raise SystemExit(130)
"""
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=120)
    assert (ended.returncode, ended.stderr) == (130, "")


@pytest.mark.parametrize("kl_weight", [0, 0.1])
def test_copies_of_a_turn_are_computed_once_for_the_same_gradient(tiny, monkeypatch, kl_weight):
    shared, own = Turn("", (5, 6), (20, 0)), [Turn("", (5, 7), (21 + n % 2, 30, 0)) for n in range(3)]
    turns, advantages, moved = [shared] * 3 + own, [0.7, -0.3, -0.4] * 2, []
    for merges in (True, False):
        if not merges:
            monkeypatch.setattr("apex.rl.update._merged", lambda samples: samples)
        model = tiny("t5")
        update = PolicyUpdate(model, UpdateSettings(OptimizerSettings(1e-3), kl_weight=kl_weight))
        update(Batch(1, turns, advantages))  # So that the KL term has a gradient.
        if moved:
            model.network.load_state_dict(moved[0][0])
        start = copy.deepcopy(model.network.state_dict())
        monkeypatch.setattr(update.optimizer, "apply", lambda step: {})
        update(Batch(2, turns, advantages))
        moved.append((start, torch.cat([weight.grad.flatten() for weight in model.trainable().values()])))
    assert (moved[0][1] - moved[1][1]).norm() < 1e-3 * moved[1][1].norm()


def test_the_turns_of_a_transcript_are_one_item_of_a_batch(tiny):
    def transcript(question):
        opening = Prompt(question)
        return [Demonstration(opening, "a"), Demonstration(opening.then(Segment("a"), Segment("b")), "a")]

    model, shown = tiny("llama"), [*transcript("Who?"), *transcript("When?"), Demonstration("Why?", "a")]
    trainer = SftTrainer(model, shown, [], SftSettings(optimizer=OptimizerSettings(1e-3), batch_size=1))
    assert trainer.schedule.steps == 3 and sorted(trainer.step(step)["tokens"] for step in (1, 2, 3)) == [2, 4, 4]
