"""Replanning: the agent, the replanner's SFT examples, and the recipe from end to end."""

from dataclasses import replace
from types import SimpleNamespace

import pytest
from conftest import apex, indexed, results
from support.chains import BORN, FILM, FIRST, LOST, QUESTION, REPLANNING, chain_context, chain_engine
from support.recipes import stages

from apex.agents import PlanFirst, Planner, PlannerSettings
from apex.agents.plan_format import PlanFormat
from apex.core import Episode, Plan
from apex.core.plan import fill
from apex.methods.replan import Replan
from apex.methods.replan.stage import replanning_examples
from apex.training.gold_chains import gold_chain


@pytest.fixture
def engine(tiny_folder):
    return chain_engine(tiny_folder("llama"))


@pytest.fixture
def context(engine, tmp_path):
    return chain_context(engine, indexed([FILM, BORN], tmp_path))


def rewriting_by(replanner, context):
    planners = {"planner": context.planner(), "replanner": replanner}
    return replace(context, planner=lambda role="planner": planners[role], has_model=planners.__contains__)


def test_replanning_rewrites_the_rest_after_a_failure_and_otherwise_changes_nothing(context):
    planned, replanned = (method.answer([QUESTION, LOST], context) for method in (PlanFirst(), Replan(REPLANNING)))
    assert replanned[0].steps == planned[0].steps and replanned[0].cost.calls == planned[0].cost.calls
    assert replanned[1].plan.steps == (FIRST, "Who taught #1?", "Where was #1 born?")
    assert replanned[1].answer == "Millwall" and replanned[1].steps[1].failed
    assert Replan(REPLANNING, rewrites=0).answer([QUESTION, LOST], context)[1].steps == planned[1].steps


def test_a_rewrite_that_is_no_plan_asks_the_failed_step_again(context, engine):
    cut_off = Planner(engine, PlannerSettings("{question}", 1))
    (episode,) = Replan(REPLANNING).answer([LOST], rewriting_by(cut_off, context))
    assert episode.plan.steps == (FIRST, "Who taught #1?", "Who taught #1?", "Where was #3 born?")


def test_a_number_that_a_rewrite_quotes_stays_text(context):
    steps = ("What was the first #1 hit of Redwood?", "Where was #1 born?")
    quoting = SimpleNamespace(write=lambda prompts, questions: [Episode(q, Plan(steps)) for q in questions])
    (episode,) = Replan(REPLANNING).answer([LOST], rewriting_by(quoting, context))
    quoted, last = episode.steps[2:]
    assert (quoted.text, last.text) == (steps[0], f"Where was {quoted.answer} born?")


def test_the_replanner_is_shown_the_rest_of_the_plan_with_known_answers_filled_in(world):
    spelling = PlanFormat("\n", 6)
    for example, shown in zip(world.train, replanning_examples(world.train, REPLANNING, spelling, 0), strict=True):
        rest, chain = spelling.parse(shown.target, ""), gold_chain(example).steps
        answers = {number: step.answer for number, step in enumerate(chain[-len(rest) :], 1)}
        assert [fill(step, answers) for step in rest.steps] == [step.text for step in chain[-len(rest) :]]


def test_replan_trains_a_replanner_and_is_paired_with_the_planner(train, run, tmp_path, caplog):
    out = train("smoke", "method=replan")
    assert stages(out)["replanner"]["steps"] and "replanner" not in stages(run)
    assert "replan - planner" in results(out)["sets"]["eval"]["differences"]
    assert apex("eval", f"run={run}", "method=replan", "evaluation.blame=false", f"out={tmp_path}") == 0
    assert list(results(tmp_path)["sets"]["eval"]["rows"]) == ["replan"]
