"""Blame goes by what the reader had in front of it when it answered."""

from dataclasses import replace

import pytest
from support.two_fathers import ANN, BO, EXAMPLE, OTHER, PLAN, episode

from apex.agents import SearchExecutor
from apex.analysis.blame import Fault, _plan_fault, _slips, find_faults
from apex.core import Plan
from apex.core.solving import DirectEnvironment
from apex.models import TorchEngine


@pytest.fixture
def environment(tiny, executor_settings):
    return DirectEnvironment(SearchExecutor(TorchEngine(tiny("t5")), executor_settings), None)


@pytest.mark.parametrize(
    ("first", "second", "own", "culprit"),
    [
        ((ANN,), (BO,), (), "reader"),
        ((OTHER,), (BO,), (), "retriever"),
        ((OTHER,), (BO, ANN), (), "retriever"),
        ((OTHER,), (BO,), (ANN,), "retriever"),
    ],
)
def test_a_passage_that_came_after_the_answer_does_not_clear_the_retriever(first, second, own, culprit, environment):
    wrong = episode((PLAN.steps[0], "Oslo", first), (PLAN.steps[1], "Olaf", second), own=own)
    [[fault]] = find_faults(environment, [EXAMPLE], [wrong])
    assert (fault.culprit, fault.step) == (culprit, 1) and "Step 1 should have answered “Ivan”" in fault.reason
    assert ("did not bring" in fault.reason) == (culprit == "retriever")


def test_a_fault_that_lies_in_no_step_names_none(environment):
    misread = episode(*zip(PLAN.steps, ("Ivan", "Olaf", "no"), ((ANN,), (BO,), ()), strict=True))
    [final], [unparsed] = find_faults(environment, [EXAMPLE] * 2, [misread, episode(plan=None)])
    assert (final.culprit, final.step) == ("reader", None) and "final answer" in final.reason
    assert (unparsed.culprit, unparsed.step) == ("planner", None) and "no valid plan" in unparsed.reason


@pytest.mark.parametrize(
    ("steps", "number", "words"),
    [
        ({"Whose daughter is Ann Lee?": "Ivan", "Where is Oslo?": "Norway"}, 2, "asks “Who is the father of Bo Fox?”"),
        ({PLAN.steps[0]: "Ivan", PLAN.steps[1]: "Olaf"}, 2, "missing after step 2: “Are Ivan and Olaf the same?”"),
        ({PLAN.steps[1]: "Olaf"}, 1, "missing before step 1: “Who is the father of Ann Lee?”"),
        ({**dict.fromkeys(PLAN.steps, "x"), "Who founded #3?": "y"}, 4, "has no such step"),
        (dict.fromkeys((PLAN.steps[1], PLAN.steps[0], PLAN.steps[2]), "x"), 1, "At step 1, the gold plan asks"),
        ({PLAN.steps[0]: "Ivan", "Are #1 and #1 the same?": "yes"}, 2, "missing before step 2: “Who is the father of"),
        ({"Who knew Ann Lee?": "Olaf", PLAN.steps[1]: "Olaf", PLAN.steps[2]: "yes"}, 1, "Step 1 goes astray"),
    ],
)
def test_a_planners_fault_is_placed_where_its_plan_leaves_the_gold_plan(steps, number, words):
    wrong = episode(*((text, answer, ()) for text, answer in steps.items()), plan=Plan(tuple(steps)))
    fault = _plan_fault(EXAMPLE, wrong, "It differs")
    assert fault.step == number and words in fault.reason


def test_a_stray_step_that_no_other_fault_marks_is_set_against_its_own_gold_step():
    plan = Plan(("Who knew Ann Lee?", "Who knew Bo Fox?", PLAN.steps[2]))
    wrong = episode(*((text, "x", ()) for text in plan.steps), plan=plan)
    fault = _plan_fault(EXAMPLE, wrong, "It differs", [Fault("reader", "", 1)])
    assert fault.step == 2 and PLAN.steps[1] in fault.reason


@pytest.mark.parametrize(("by_gold_plan", "blamed"), [("Ivan", ["planner"]), ("Oslo", ["retriever"])])
def test_a_plan_that_scores_as_the_gold_plan_is_blamed_if_the_gold_plan_gets_further(by_gold_plan, blamed, monkeypatch):
    gold = episode((PLAN.steps[0], by_gold_plan, (OTHER,)), (PLAN.steps[1], "Olaf", (BO,)))
    monkeypatch.setattr("apex.analysis.blame.execute", lambda *_: [gold])
    plan = Plan(("Who is the son of Ann Lee?", *PLAN.steps[1:]))
    wrong = episode((plan.steps[0], "Oslo", (OTHER,)), (plan.steps[1], "Olaf", (BO,)), plan=plan)
    [faults] = find_faults(None, [EXAMPLE], [wrong], plan_scores=[1.0])
    assert [(fault.culprit, fault.step) for fault in faults] == [(culprit, 1) for culprit in blamed]
    [faults] = find_faults(None, [EXAMPLE], [wrong], plan_scores=[0.5])
    assert ("The gold plan fails there too" in faults[0].reason) == (blamed == ["retriever"])


@pytest.mark.parametrize(
    ("for_bo", "for_ann", "culprit"), [((BO, ANN), (OTHER,), "retriever"), ((BO,), (ANN,), "reader")]
)
def test_a_step_is_found_in_a_plan_with_other_words_and_another_order(for_bo, for_ann, culprit):
    plan = Plan((PLAN.steps[1], "Whose daughter is Ann Lee?", PLAN.steps[2]))
    wrong = episode((plan.steps[0], "Olaf", for_bo), (plan.steps[1], "Oslo", for_ann), plan=plan)
    assert _slips(EXAMPLE, wrong) == {0: culprit}


def test_a_step_that_failed_and_was_asked_again_counts_by_the_try_that_answered():
    plan = Plan((PLAN.steps[0], "Whose daughter is Ann Lee?", PLAN.steps[1]))
    wrong = episode((plan.steps[0], "", ()), (plan.steps[1], "Oslo", (ANN,)), (plan.steps[2], "Olaf", ()), plan=plan)
    wrong = replace(wrong, steps=(replace(wrong.steps[0], failed=True), *wrong.steps[1:]))
    assert _slips(EXAMPLE, wrong) == {0: "reader"}
