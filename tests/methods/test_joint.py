"""Joint RL: one model's turns, from the plan to the answer, under one reward."""

from dataclasses import replace
from itertools import count

import pytest
import torch
from conftest import indexed, stopping_anywhere
from test_training import weights

from apex.agents import ExecutorPrompts, ExecutorSettings, JointPolicy, PlannerSettings, SearchExecutor
from apex.agents.grouped import Grouped
from apex.core import Example, Fact, InputError, Passage, Sampling, Task, Turn
from apex.core.solving import perform
from apex.io.corpus import StoredCorpus
from apex.models import LanguageModel, TorchEngine
from apex.models.logprobs import PlainScorer
from apex.training import (
    Collector,
    Demonstration,
    GrpoSettings,
    GrpoTrainer,
    OptimizerSettings,
    Problem,
    SftSettings,
    SftTrainer,
    fit,
)
from apex.training.policy_update import PolicyUpdate, UpdateSettings
from envs.retrieval import BM25, Unreliable
from rewards import Answer, Format, Scheme, Weighted

FILM, QUESTION, STEP = Passage("1", "", "Redwood directed Starborn."), "Maker of Starborn?", "Who directed Starborn?"
PROMPTS = ExecutorPrompts(
    "{facts} {step}", "{passages} {step}", "{passages} {step}", "{step}", "{facts} {question}", "{step}", "none"
)
READING = ExecutorSettings(PROMPTS, 1, 1, max_new_tokens=8, recall_from=0, compose=False)


@pytest.fixture
def policy(tiny_folder, tmp_path):
    """Its plan is always right, and it misreads the passage three times in four."""
    model = LanguageModel.load(str(tiny_folder("llama")), "cpu")
    shown = [Demonstration(QUESTION, STEP)] * 2
    shown += [Demonstration(f"{FILM.text} {STEP}", answer) for answer in ("Redwood", *["Millwall"] * 3)]
    trainer = SftTrainer(model, shown, [], SftSettings(OptimizerSettings(1e-2), epochs=90, batch_size=6, decay=True))
    fit(trainer, trainer.schedule)
    return model, JointPolicy(TorchEngine(model), PlannerSettings("{question}", 16), READING, indexed([FILM], tmp_path))


def test_an_episode_holds_every_sampled_turn_and_no_passage_is_among_their_tokens(policy):
    model, joint = policy
    episodes = [episode for episode in joint.plan([QUESTION], 24, 1.0, seed=1) if episode.text == STEP]
    assert {episode.answer for episode in episodes} >= {"Redwood", "Millwall"}
    for episode in episodes:
        planned, read = episode.turns
        assert (planned.role, read.role) == ("planner", "executor")
        assert model.codec.completion(read).text == episode.answer
        assert read.prompt_ids == model.codec.prompts([f"{FILM.text} {STEP}"])[0]
    turns = [turn for episode in episodes for turn in episode.turns]
    with torch.no_grad():
        scored = PlainScorer()(model, turns).logprobs.tolist()
    assert scored == pytest.approx([value for turn in turns for value in turn.logprobs], abs=1e-4)


def test_episodes_that_do_the_same_job_each_draw_their_own_reply(tiny, tmp_path):
    settings = replace(READING, recall_from=1, compose=True)
    executor = SearchExecutor(Grouped(TorchEngine(tiny("llama"))), settings, draws=(1.0, count()))
    tasks, retriever = [Task(STEP, QUESTION, (Fact(STEP, "Redwood"),))] * 4, indexed([FILM], tmp_path)
    for job in ("recall", "search", "compose"):
        assert len({reply.turns for reply in perform(executor, retriever, job, tasks)}) == len(tasks)


def test_a_question_without_its_evidence_is_not_drawn(policy):
    questions = [Example("kept", QUESTION, ("Redwood",)), Example("left", QUESTION, ("Redwood",), has_evidence=False)]
    settings, seen = GrpoSettings(OptimizerSettings(1e-3), questions=2, samples=2), []
    problem = Problem(questions, questions[1:], Scheme({"format": Weighted(Format())}))
    collector = Collector(policy[1], problem, settings, on_rollouts=lambda _, rollouts: seen.extend(rollouts))
    collector.collect(1)
    assert {rollout.example.id for rollout in seen} == {"kept"} and not collector.can_validate()


def test_one_reward_teaches_the_reader_too(policy):
    model, joint = policy
    settings = GrpoSettings(OptimizerSettings(2e-3), steps=10, questions=1, samples=16)
    problem = Problem([Example("1", QUESTION, ("Redwood",))], [], Scheme({"answer": Weighted(Answer())}))
    assert joint.plan([QUESTION])[0].answer == "Millwall"
    trainer = GrpoTrainer(model, Collector(joint, problem, settings), settings)
    fit(trainer, trainer.schedule)
    assert joint.plan([QUESTION])[0].answer == "Redwood"


def test_repeated_prompts_get_samples_of_their_own_and_greedy_ones_the_same(tiny):
    engine, prompts = TorchEngine(stopping_anywhere(tiny("t5"))), ["Who?", "Where?", "Who?", "Who?", "When?", "When?"]
    drawn = [reply.turn for (reply,) in Grouped(engine).generate(prompts, Sampling(6, 1.0), "")]
    assert [turn.prompt_ids for turn in drawn] == engine.model.codec.prompts(prompts)
    assert len({turn.ids for turn in drawn}) == len(prompts)
    greedy = (each.generate(prompts, Sampling(6), "") for each in (engine, Grouped(engine)))
    assert all(a.turn.ids == b.turn.ids for (a,), (b,) in zip(*greedy, strict=True))


@pytest.mark.parametrize("kl_weight", [0, 0.1])
def test_copies_of_a_turn_are_computed_once_for_the_same_gradient(tiny, monkeypatch, kl_weight):
    shared, own = Turn("", (5, 6), (20, 0)), [Turn("", (5, 7), (21 + n % 2, 30, 0)) for n in range(3)]
    turns, advantages, moved = [shared] * 3 + own, [0.7, -0.3, -0.4] * 2, []
    for merges in (True, False):
        if not merges:
            monkeypatch.setattr("apex.training.policy_update._merged", lambda samples: samples)
        model = tiny("t5")
        update = PolicyUpdate(model, UpdateSettings(OptimizerSettings(1e-3), kl_weight=kl_weight))
        moved.append((update(turns, advantages, 1)["grad_norm"], update(turns, advantages, 2)["loss"], weights(model)))
    assert moved[0][:2] == pytest.approx(moved[1][:2], rel=1e-3, abs=1e-6) and moved[0][0] > 0


def test_a_share_of_queries_fails_and_always_the_same_ones(world, tmp_path):
    plain, queries = indexed(world.corpus, tmp_path), [f"{p.title} {p.text}" for p in world.corpus]

    def found(failures, k=1, seed=0):
        retriever = Unreliable(BM25(), failures, seed)
        retriever.open(StoredCorpus(tmp_path / "corpus"), tmp_path / "index")
        return [hits[0].passage for hits in retriever.search(queries, k)]

    right = [hits[0].passage for hits in plain.search(queries, 1)]
    assert found(0) == right and found(0.3) == found(0.3, k=3) != found(0.3, seed=1)
    assert sum(a != b for a, b in zip(found(0.3), right, strict=True)) / len(right) == pytest.approx(0.3, abs=0.08)
    with pytest.raises(InputError, match="from 0 to 1"):
        Unreliable(BM25(), 30)
