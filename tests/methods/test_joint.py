"""Joint RL: one model's turns, from the plan to the answer, under one reward."""

from dataclasses import replace
from itertools import count

import pytest
import torch
from conftest import apex, indexed, read_lines, results, same_weights, stopping_anywhere
from support.planners import batch_of, rl_loop, run_rl
from support.recipes import ASKING, idle, refusal, stages

from apex.agents import ExecutorPrompts, ExecutorSettings, PlannerSettings, SearchExecutor
from apex.agents.dedup_engine import DedupEngine
from apex.core import Example, Fact, Passage, Sampling, Task
from apex.core.solving import perform
from apex.methods.joint.policy import JointPolicy
from apex.models import LanguageModel, TorchEngine
from apex.models.logprobs import PlainScorer
from apex.rl.environment import PlanEnvironment
from apex.rl.settings import RlSettings
from apex.runs.sweeps.grid import grid
from apex.training import Demonstration, OptimizerSettings, SftSettings, SftTrainer, fit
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
    executor = SearchExecutor(DedupEngine(TorchEngine(tiny("llama"))), settings, draws=(1.0, count()))
    tasks, retriever = [Task(STEP, QUESTION, (Fact(STEP, "Redwood"),))] * 4, indexed([FILM], tmp_path)
    for job in ("recall", "search", "compose"):
        assert len({reply.turns for reply in perform(executor, retriever, job, tasks)}) == len(tasks)


def test_a_question_without_its_evidence_is_not_drawn(policy):
    questions = [Example("kept", QUESTION, ("Redwood",)), Example("left", QUESTION, ("Redwood",), has_evidence=False)]
    settings = RlSettings(OptimizerSettings(1e-3), questions=2, samples=2)
    environment = PlanEnvironment(Scheme({"format": Weighted(Format())}), questions, questions[1:])
    _, groups = batch_of(loop := rl_loop(*policy, environment, settings), 1)
    assert {group.rollouts[0].example.id for group in groups} == {"kept"} and not loop.val


def test_one_reward_teaches_the_reader_too(policy):
    model, joint = policy
    settings = RlSettings(OptimizerSettings(2e-3), steps=10, questions=1, samples=16)
    environment = PlanEnvironment(Scheme({"answer": Weighted(Answer())}), [Example("1", QUESTION, ("Redwood",))])
    assert joint.plan([QUESTION])[0].answer == "Millwall"
    run_rl(rl_loop(model, joint, environment, settings))
    assert joint.plan([QUESTION])[0].answer == "Redwood"


def test_repeated_prompts_get_samples_of_their_own_and_greedy_ones_the_same(tiny):
    engine, prompts = TorchEngine(stopping_anywhere(tiny("t5"))), ["Who?", "Where?", "Who?", "Who?", "When?", "When?"]
    drawn = [reply.turn for (reply,) in DedupEngine(engine).generate(prompts, Sampling(6, 1.0), "")]
    assert [turn.prompt_ids for turn in drawn] == engine.model.codec.prompts(prompts)
    assert len({turn.ids for turn in drawn}) == len(prompts)
    greedy = (each.generate(prompts, Sampling(6), "") for each in (engine, DedupEngine(engine)))
    assert all(a.turn.ids == b.turn.ids for (a,), (b,) in zip(*greedy, strict=True))


@pytest.mark.parametrize("planning", [(), ("stepwise=t5", "method=stepwise", "stepwise.max_new_tokens=24")])
def test_joint_rl_trains_one_model_for_both_levels(train, planning, tmp_path):
    rl = ("rl.steps=2", "rl.questions=4", "rl.samples=4", "rl.validate_every=0", "evaluation.blame=false")
    rl += tuple(
        f"+reward.terms.structure.{k}" for k in ("_target_=rewards.Weighted", "term._target_=rewards.Structure")
    )
    out = train("joint", *ASKING[1:], *planning, *rl)
    models, done = out / "models", stages(out)
    assert "executor" not in done and done["warm_start"]["executor"]["questions"]
    assert same_weights(models / "planner", models / "executor")
    assert not same_weights(models / "planner", models / "warm_start")
    row = "stepwise" if planning else "joint"
    assert f"{row} - warm_start" in results(out)["sets"]["eval"]["differences"]
    assert apex("eval", f"run={out}", f"out={tmp_path}") == 0
    own, again = (read_lines(run / f"predictions/eval/{row}.jsonl") for run in (out, tmp_path))
    assert [line["steps"] for line in own] == [line["steps"] for line in again]


def test_train_and_compare_warn_of_an_idle_override_once_for_each_arm_that_it_does_not_act_in(tmp_path, capsys):
    assert apex("train", "credit=joint", "executor.model=m", "data.train_size=0", f"out={tmp_path}") == 2
    assert "warning: executor.model: no effect" in capsys.readouterr().err
    grid(["credit=decoupled,joint", "executor.model=m", "seed=0,1"])
    assert [line.split(": ")[1] for line in capsys.readouterr().err.splitlines()] == ["[credit=joint] executor.model"]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("experiment=joint controller=ppo", "drop the controller"),
        ("experiment=joint algorithm=more_sft", "joint replaces the stage rl"),
        ("experiment=joint engine=http engine.url=http://127.0.0.1:1 engine.model=m", "drop engine=http"),
        ("method=joint", "train with credit=joint"),
        ("experiment=joint stepwise=t5", "use method=stepwise"),
    ],
)
def test_a_recipe_that_lacks_its_parts_is_refused_before_anything_is_written(overrides, message, tmp_path, capsys):
    assert message in refusal(overrides, tmp_path, capsys)


@pytest.mark.parametrize(
    ("overrides", "warned"),
    [
        ("credit=joint executor.model=m executor.sft.epochs=1", ["executor.model"]),
        ("experiment=joint executor.sft.tuning.lora_rank=4", ["executor.sft.tuning.lora_rank"]),
    ],
)
def test_an_override_that_the_recipe_does_not_train_by_is_named(overrides, warned):
    assert idle(overrides) == warned
