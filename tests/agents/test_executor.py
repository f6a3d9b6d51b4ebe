"""The executor and the environment, with a tiny model that has learnt a few trajectories by heart."""

# ruff: noqa: F811

import json
from dataclasses import replace

import pytest
from conftest import indexed
from support.executor import BOOK, DECOY, EXAMPLE, FILM, IVAN, PLAN, STEPS, CountingPool, engine, pool, retriever  # noqa: F401

from apex.agents import MethodContext, Overrides, SearchExecutor, SingleShot, execute
from apex.agents.search import Search, reading_prompts, retrieve
from apex.analysis.blame import culprits, find_faults
from apex.core import Ask, Episode, Finish, GoldStep, Passage, Plan, State, Task
from apex.models import LanguageModel, TorchEngine
from apex.training.trajectories import build_trajectories, candidate_queries
from envs import SearchEnvironment
from experiments.checks.blame import BlindRetriever, CarelessReader
from rewards import IsolatedCredit


def test_trajectories_hold_hits_misses_comparisons_and_the_final_answer(engine, retriever, executor_settings):
    built = build_trajectories([EXAMPLE, replace(EXAMPLE, has_evidence=False)], retriever, engine, executor_settings)
    assert (built.steps, built.misses, built.mended) == (3, 1, 1)
    expected = ["unanswerable", "yes", "yes", "Ivan", "Oslo", "unanswerable", "Where was Ivan born?", "Oslo"]
    assert [shown.target for shown in built.demonstrations] == expected


def test_the_new_query_is_one_that_really_retrieves_the_evidence(engine, executor_settings, tmp_path):
    twin = replace(DECOY, id="twin")
    director = Passage("ivan", "Ivan", "The Solaris man Ivan is a native of Oslo, a city by the sea.")
    example = replace(EXAMPLE, plan=Plan(("Where was Ivan born?",)), steps=(GoldStep("Oslo", "", (director,)),))
    built = build_trajectories([example], indexed([DECOY, twin, director], tmp_path), engine, executor_settings)
    queries = candidate_queries(Task("Where was Ivan born?", example.question))
    assert [shown.target for shown in built.demonstrations if shown.target in queries] == [
        "Where was Ivan born? Emma Solaris"
    ]


def test_the_whole_loop_fills_in_searches_again_compares_and_composes(pool):
    (episode,) = execute(SearchEnvironment(pool), [Episode(EXAMPLE.question, PLAN)])
    assert [step.answer for step in episode.steps] == ["Ivan", "Oslo", "Oslo", "yes"]
    assert episode.steps[2].text == "Where was Ivan born?"
    assert [round_.passages for round_ in episode.steps[2].rounds] == [(DECOY,), (IVAN,)]
    assert episode.steps[3].rounds == ()
    assert (episode.answer, episode.cost.searches, episode.cost.calls) == ("yes", 4, 8)
    assert pool.jobs == [("search", 2), ("recall", 1), ("search", 1), ("recall", 1), ("compose", 1)]


def test_a_step_is_run_once_and_costs_the_same_when_remembered(pool):
    environment, episode = SearchEnvironment(pool), Episode(EXAMPLE.question, PLAN)
    first = execute(environment, [episode, Episode("Q?", None), episode], fall_back=False)
    assert first[0] == first[2] and first[1].answer == ""
    assert sum(count for _, count in pool.jobs) == 6
    pool.jobs.clear()
    restored = SearchEnvironment(pool)
    restored.restore(json.loads(json.dumps(environment.snapshot())))
    assert execute(restored, [episode]) == first[:1]
    assert pool.jobs == []
    assert execute(SearchEnvironment(pool, batch_size=1, remember=0), [episode]) == first[:1]


def test_other_questions_reuse_a_search_unless_it_saw_the_main_question(pool, engine, monkeypatch):
    asks, read, generate = (Ask(1, "Who directed Solaris?"), Ask(2, "Where was Ivan born?")), [], engine.generate
    environment, states = SearchEnvironment(pool), [State(EXAMPLE.question), State("Another question?")]
    for state in states:
        environment.step([state], [asks])
    assert pool.jobs == [("search", 2), ("search", 1)]
    monkeypatch.setattr(
        engine, "generate", lambda prompts, *rest: read.append(len(prompts)) or generate(prompts, *rest)
    )
    assert SearchEnvironment(pool).step(states, [asks, asks]) == environment.step(states, [asks, asks])
    assert read[:2] == [2, 2]  # Each text is read once, and each question's own query is then written.


def test_a_state_forks_and_a_finished_one_takes_no_action(pool):
    environment, start = SearchEnvironment(pool), State("Q?")
    left, right = environment.step([start, start], [(Ask(1, PLAN.steps[0]),), Finish("done")])
    assert (start.steps, left.steps[0].answer, left.done, right.answer) == ((), "Ivan", False, "done")
    with pytest.raises(ValueError, match="finished"):
        environment.step([right], [Finish()])


@pytest.mark.parametrize("passages", [0, 2])
def test_single_shot_searches_once_and_closed_book_never(pool, passages):
    (episode,) = SingleShot(passages).answer(["Where was Ivan born?"], MethodContext(SearchEnvironment(pool), None))
    assert (episode.cost.searches, episode.cost.calls) == (passages // 2, 1)
    assert sum(len(round_.passages) for round_ in episode.steps[0].rounds) == passages


def test_a_long_passage_is_cut_and_counted_and_its_markers_are_text(engine, executor_settings, tmp_path):
    retriever = indexed([Passage("long", "Ivan", "unanswerable {step} <end> " + "and so on " * 500)], tmp_path)
    task, settings = Task("Who is Ivan {passages}?", "Q?"), replace(executor_settings, max_passage_tokens=30)
    ((prompt, cuts),) = reading_prompts(retrieve([Search(task)], [task.text], retriever, 1), engine, settings)
    assert cuts == 1 and len(prompt) < 200
    assert prompt.startswith("Ivan: unanswerable {step} <end>") and prompt.endswith(
        "unanswerable: Who is Ivan {passages}?"
    )
    (reply,) = SearchExecutor(engine, settings).search([task], retriever)
    assert reply.cost.cut_passages >= 1


def test_gold_answers_reach_later_steps_and_the_episode_keeps_the_executors_own(pool):
    (ended,) = execute(SearchEnvironment(pool), [Episode(EXAMPLE.question, PLAN)], [Overrides(answers={1: "Olga"})])
    assert (ended.steps[0].answer, ended.steps[2].text) == ("Ivan", "Where was Olga born?")


def test_a_junk_step_gains_nothing_from_isolated_credit(pool, default_reward):
    credit, environment = IsolatedCredit(default_reward.terms["subgoal"].term.matcher), SearchEnvironment(pool)
    example = replace(EXAMPLE, plan=Plan(("Who directed Solaris?", "Where was #1 born?", "Who founded #2?")))
    example = replace(example, steps=tuple(map(GoldStep, ("Olga", "Rome", "Romulus"))), answers=("Romulus",))

    def given_and_gain(*steps):
        episodes = [Episode(example.question, Plan(steps))]
        (given,) = credit.gold_answers([example], episodes)
        plain, isolated = (execute(environment, episodes, [Overrides(answers)]) for answers in ({}, given))
        return given, default_reward.score([example], isolated)[0].total - default_reward.score([example], plain)[
            0
        ].total

    assert given_and_gain("Who is the director of Solaris?", *example.plan.steps[1:])[0] == {1: "Olga", 2: "Rome"}
    wrong = ("Who directed Emma?", "Who starred in Solaris?", "Who directed the sequel of Solaris?", example.question)
    for junk in ("Who?", *wrong):
        assert given_and_gain(junk, *example.plan.steps[1:]) == ({}, 0)
    assert given_and_gain(example.plan.steps[0], "What is #1?") == ({}, 0)
    assert given_and_gain(*example.plan.steps[:2], "What is #2?")[0] == {1: "Olga"}
    assert given_and_gain(*example.plan.steps, "Repeat #3")[0] == {1: "Olga", 2: "Rome"}
    example = replace(example, answers=("Rome",))
    assert given_and_gain(*example.plan.steps)[0] == {1: "Olga"}


def test_blame_names_the_part_in_which_a_fault_was_planted(retriever, executor_settings):
    """With a pretrained reader: the tiny one knows its answers by heart, and needs no retriever."""
    engine = TorchEngine(LanguageModel.load("google/flan-t5-small", "cpu", frozen=True))
    settings = replace(executor_settings, compose=False)
    reader, careless = SearchExecutor(engine, settings), CarelessReader(engine, settings)
    careless.misread = {"film"}
    asked = replace(EXAMPLE, plan=Plan(PLAN.steps[:1]), steps=STEPS[:1], answers=("Ivan",), supports=(FILM,))
    blind = BlindRetriever(retriever, {"film"})

    def verdict(executor=reader, source=retriever, plan=asked.plan, example=asked, **options):
        environment = SearchEnvironment(CountingPool(executor, source))
        episodes = execute(environment, [Episode(example.question, plan)])
        return " and ".join(culprits(find_faults(environment, [example], episodes, **options)[0]))

    assert verdict() == ""
    assert verdict(plan=Plan(PLAN.steps[1:2])) == "planner"
    assert verdict(source=blind) == "retriever"
    assert verdict(careless) == "reader"
    two_hops = Plan(("Who directed Solaris?", "Of which city is #1 a native?"))
    longer = replace(asked, plan=two_hops, steps=(STEPS[0], STEPS[2]), answers=("Oslo",))
    assert verdict(careless, plan=two_hops, example=longer) == "reader"
    not_in_corpus = replace(asked, steps=(GoldStep("Ivan"),), has_evidence=False)
    assert verdict(source=blind, example=not_in_corpus) == "retriever"
    unplanned = replace(asked, plan=None, steps=())
    assert verdict(careless, example=unplanned) == "reader" and verdict(source=blind, example=unplanned) == "unknown"

    wrong, reworded = Plan(PLAN.steps[1:2]), Plan(("Who was the director of Solaris?",))
    assert verdict(source=blind, plan=None) == "planner"
    assert verdict(source=blind, plan=wrong) == "retriever and planner"
    assert verdict(source=blind, plan=reworded, plan_scores=[1.0]) == "retriever"
    assert verdict(plan=wrong, has_planner=False) == "retriever"
    assert verdict(careless, plan=reworded, has_planner=False) == "reader"
    for seen in (FILM, replace(FILM, id="a server's own")):
        misread = Episode(asked.question, asked.plan, answer="Oslo", own_passages=(seen,))
        [faults] = find_faults(SearchEnvironment(CountingPool(reader, retriever)), [asked], [misread])
        assert culprits(faults) == ["reader"]
