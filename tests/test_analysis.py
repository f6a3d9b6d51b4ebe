import numpy as np
import pytest

from apex.analysis.intervals import mean_interval
from apex.analysis.metrics import prediction, summarize
from apex.analysis.report import render_report
from apex.core import Episode


def test_an_interval_has_the_width_of_its_groups_not_of_its_questions():
    values = np.repeat(np.random.default_rng(0).random(100), 9)
    low, high = mean_interval(values, np.arange(900).reshape(100, 9))
    assert high - low == pytest.approx(2 * 1.96 * values.std() / 10, rel=0.1)
    assert mean_interval([1.0, 0.0], [[0, 1]]) is None


def test_rows_are_paired_by_question_and_markup_stays_text(world):
    examples = world.evals["eval"]
    right = [prediction(e, Episode(e.question, e.plan, answer=e.answers[0]), 1.0) for e in examples]
    wrong = [prediction(e, Episode(e.question, None), None) for e in examples]
    summary = summarize(examples, {"<b>none</b>": wrong, "planner": right}, "planner")
    assert summary["rows"]["planner"]["f1"] == 1 and summary["rows"]["<b>none</b>"]["format_rate"] == 0
    assert summary["differences"]["planner - <b>none</b>"] == {"em": 1, "em_ci": [1, 1], "f1": 1, "f1_ci": [1, 1]}
    page = render_report("<script>", {"sets": {"eval": summary}}, [{"stage": "rl", "step": 1, "reward": 0.5}])
    assert "<script>" not in page and "<b>" not in page and "&lt;b&gt;none" in page and "image/svg" in page
