"""Search-R1's transcripts, on a tiny model that has learnt one by heart."""

from dataclasses import replace

import pytest
from conftest import apex, read_lines, results
from support.executor import EXAMPLE, FILM, retriever  # noqa: F401
from support.recipes import stages

from apex.core import Completion, Prompt, Turn
from apex.methods.search_r1 import SearchR1
from apex.methods.search_r1.agent import TranscriptPolicy
from apex.methods.search_r1.demonstrations import transcript_demonstrations
from apex.methods.search_r1.transcript import Transcript, action_of
from apex.models import LanguageModel, TorchEngine
from apex.training import OptimizerSettings, SftSettings, SftTrainer, fit

SETTINGS = SearchR1("Search: {question}", passages=1, max_new_tokens=160)
PLANNING = replace(SETTINGS, prompt="Plan: {question}", plan_first=True)


@pytest.fixture(scope="module")
def engine(tiny_folder, retriever):  # noqa: F811
    model = LanguageModel.load(str(tiny_folder("llama")), "cpu")
    example = replace(EXAMPLE, plan=replace(EXAMPLE.plan, steps=EXAMPLE.plan.steps[:2]), steps=EXAMPLE.steps[:2])
    shown = [d for s in (SETTINGS, PLANNING) for d in transcript_demonstrations([example], s, retriever, model.codec)]
    settings = SftSettings(OptimizerSettings(6e-3, 10), epochs=160, batch_size=2, decay=True)
    trainer = SftTrainer(model, shown, [], settings)
    fit(trainer, trainer.schedule)
    return TorchEngine(model)


@pytest.fixture
def run_one(engine, retriever):  # noqa: F811
    return lambda settings: TranscriptPolicy(engine, settings, retriever).plan([EXAMPLE.question])[0]


def test_a_transcript_grows_by_its_own_ids_and_no_passage_is_trained_on(engine, run_one):
    episode = run_one(SETTINGS)
    assert (episode.answer, episode.plan.steps, episode.cost.searches) == ("yes", EXAMPLE.plan.steps[:2], 2)
    assert f'</search>\n\n<information>Doc 1(Title: "Solaris") {FILM.text}</information>\n\n<think>' in episode.text
    for turn, following in zip(episode.turns, episode.turns[1:], strict=False):
        assert following.prompt_ids[: len(turn.prompt_ids + turn.ids)] == turn.prompt_ids + turn.ids
    trained = "".join(engine.model.codec.decode(turn.ids) for turn in episode.turns)
    assert "<think> Ivan </think>" in trained and FILM.text not in trained and trained.endswith("</answer>")


def test_with_a_plan_first_each_step_has_its_search_and_its_answer(run_one):
    episode = run_one(PLANNING)
    assert episode.plan.steps == EXAMPLE.plan.steps[:2]
    assert [(step.answer, step.passages[0].id) for step in episode.steps] == [("Ivan", "film"), ("Oslo", "book")]


def test_a_transcript_with_no_answer_earns_nothing_and_may_be_told_to_try_again(run_one):
    searching_on = run_one(replace(SETTINGS, max_turns=1))
    assert (searching_on.plan, searching_on.cost.searches, len(searching_on.turns)) == (None, 1, 2)
    cut = replace(SETTINGS, max_new_tokens=3, max_turns=2)
    assert len(run_one(cut).turns) == 1 and run_one(replace(cut, retry=" Again! ")).text.count(" Again! ") == 2


def test_an_action_is_the_last_tag_outside_the_thought():
    def said(text, thought="", finished=True):
        return Completion(text, Turn("", (), (1,)), finished, thought=thought)

    assert action_of(said("I will <answer> later. <search> a\nb ")) == ("search", "a\nb")
    for reply in (said("", "<think><answer> a"), said("<answer> a", finished=False), said("<answer> ")):
        assert action_of(reply) == ("", "")
    assert Transcript("Q?", Prompt("Q?")).with_reply(said("<answer> a")).episode(False).plan.steps == ("Q?",)


def test_the_recipe_trains_by_rl_and_a_checkpoint_is_evaluated_with_a_prompt_of_its_own(train, tmp_path):
    quick = ["method.agent.max_new_tokens=8", "method.agent.max_turns=1", "rl.questions=2", "rl.samples=2"]
    out = train("search_r1", "data.planned=1", *quick, "rl.steps=1")
    assert set(results(out)["sets"]["eval"]["rows"]) == {"warm_start", "search_r1"}
    assert stages(out)["rl"]["steps"] == 1 and stages(out)["warm_start"]["demonstrations"] > 16
    own = ["method=search_r1", f"planner.model={out / 'models/planner'}", "method.agent.prompt='Q: {question}'"]
    small = ["data=small_world", "runtime=inline", "evaluation.plan_metrics.plan_f1=null", *quick[:2]]
    assert apex("eval", *own, *small, f"out={tmp_path}") == 0
    assert all(line["cost"]["tokens"] < 200 for line in read_lines(tmp_path / "predictions/eval/search_r1.jsonl"))
