"""Blame goes by what the reader had in front of it when it answered."""

from dataclasses import replace

import pytest

from apex.agents import SearchExecutor
from apex.analysis.blame import _slips, blame
from apex.core import Episode, Example, GoldStep, Passage, Plan, Round, StepResult
from apex.core.solving import DirectEnvironment
from apex.models import TorchEngine

ANN = Passage("ann", "Ann Lee", "Ann Lee's father is Ivan.")
BO = Passage("bo", "Bo Fox", "Bo Fox's father is Olaf.")
OTHER = Passage("other", "Oslo", "Oslo is a city.")
PLAN = Plan(("Who is the father of Ann Lee?", "Who is the father of Bo Fox?", "Are #1 and #2 the same?"))
STEPS = (GoldStep("Ivan", "", (ANN,)), GoldStep("Olaf", "", (BO,)), GoldStep("no"))
EXAMPLE = Example("q", "Do Ann Lee and Bo Fox share a father?", ("no",), plan=PLAN, steps=STEPS, supports=(ANN, BO))


def episode(*steps, plan=PLAN, own=()):
    done = (StepResult(n, text, answer, (Round(text, found),)) for n, (text, answer, found) in enumerate(steps, 1))
    return Episode(EXAMPLE.question, plan, steps=tuple(done), answer="yes", own_passages=own)


@pytest.mark.parametrize(
    ("first", "second", "own", "culprit"),
    [
        ((ANN,), (BO,), (), "reader"),
        ((OTHER,), (BO,), (), "retriever"),
        ((OTHER,), (BO, ANN), (), "retriever"),
        ((OTHER,), (BO,), (ANN,), "retriever"),
    ],
)
def test_a_passage_that_came_after_the_answer_does_not_clear_the_retriever(
    first, second, own, culprit, tiny, executor_settings
):
    wrong = episode((PLAN.steps[0], "Oslo", first), (PLAN.steps[1], "Olaf", second), own=own)
    environment = DirectEnvironment(SearchExecutor(TorchEngine(tiny("t5")), executor_settings), None)
    assert blame(environment, [EXAMPLE], [wrong]) == [[culprit]]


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
