import numpy as np
import pytest

from apex.analysis.intervals import mean_interval
from apex.analysis.metrics import summarize
from apex.analysis.predictions import prediction
from apex.core import Episode, Plan


def test_an_interval_has_the_width_of_its_groups_not_of_its_questions():
    values = np.repeat(np.random.default_rng(0).random(100), 9)
    low, high = mean_interval(values, np.arange(900).reshape(100, 9))
    assert high - low == pytest.approx(2 * 1.96 * values.std() / 10, rel=0.1)
    assert mean_interval([1.0, 0.0], [[0, 1]]) is None


def test_rows_are_paired_by_question_and_sliced_by_the_gold_plan(world):
    examples = world.evals["eval"]
    right = [prediction(e, Episode(e.question, e.plan, answer=e.answers[0])) for e in examples]
    wrong = [prediction(e, Episode(e.question, None)) for e in examples]
    summary = summarize(examples, {"none": wrong, "planner": right}, "planner")
    assert summary["rows"]["planner"]["f1"] == 1 and summary["rows"]["none"]["format_rate"] == 0
    assert summary["differences"]["planner - none"] == {"em": 1, "em_ci": [1, 1], "f1": 1, "f1_ci": [1, 1]}
    two = {"n": sum(len(e.plan) == 2 for e in examples), "em": 1, "f1": 1}
    assert summary["rows"]["planner"]["by_hops"]["2"] == summary["rows"]["planner"]["by_shape"]["•→•"] == two


def test_a_shape_does_not_depend_on_the_order_of_steps():
    assert Plan(("A", "B", "#2", "#1 #3")).shape == Plan(("A", "#1", "B", "#3 #2")).shape == "(•, •→•)→•"
