"""Intervals over seeds and questions, and the tables made of them."""

import csv
import io

import numpy as np
import pytest
from scipy.stats import ttest_1samp

from apex.analysis import exports
from apex.analysis.comparison import compare
from apex.analysis.finished_run import FinishedRun
from apex.analysis.paired import estimate
from apex.analysis.tables import comparison_tables
from experiments.checks.intervals import rates


def finished(seed, scores):
    blank = {"question": "Q?", "kind": "", "gold": ["A"], "gold_plan": [], "answer": "", "plan": [], "cost": {}}
    lines = [blank | {"id": str(i), "group": i, "f1": float(f1)} for i, f1 in enumerate(scores)]
    return FinishedRun(f"run {seed}", seed, "planner", {"eval": {"planner": lines}}, [])


def arm(scores):
    return [finished(seed, row) for seed, row in enumerate(scores)]


@pytest.mark.parametrize(("seeds", "spread"), [(3, 0.0), (3, 0.01), (5, 0.02), (5, 0.04)])
def test_equal_arms_differ_about_one_time_in_twenty_and_three_standard_errors_are_mostly_found(seeds, spread):
    false, found = rates(seeds, spread, trials=4000)
    assert 0.025 < false < 0.075 and found >= 0.7


def test_one_seed_of_independent_questions_is_students_t():
    values = np.random.default_rng(0).normal(0.1, 1, 30)
    found, expected = estimate([values], range(30)), ttest_1samp(values, 0)
    assert found.interval() == pytest.approx(expected.confidence_interval()) and found.p_value() == pytest.approx(
        expected.pvalue
    )


def test_more_questions_cannot_hide_seeds_that_disagree_nor_copies_of_a_question_narrow_it():
    noise = np.random.default_rng(0).normal(0, 0.1, (3, 2000))
    assert estimate(noise + np.array([[0.3], [0.0], [0.1]]), range(2000)).interval()[0] < 0
    few = noise[:, :40]
    assert estimate(few.repeat(5, axis=1), np.arange(40).repeat(5)).margin() == pytest.approx(
        estimate(few, range(40)).margin()
    )
    assert estimate(few, [7] * 40) is None


def test_questions_are_paired_by_id_and_each_further_comparison_widens_the_interval():
    random = np.random.default_rng(0)
    base = random.random((3, 200))
    arms = {"a": arm(base), "b": arm(base + 0.05 + random.normal(0, 0.05, base.shape)), "c": arm(base)}
    for run in arms["b"]:
        run.sets["eval"]["planner"].reverse()
    (alone,) = compare({name: arms[name] for name in "ab"})["sets"]["eval"]["differences"]
    comparison = compare(arms)
    among, same, _ = comparison["sets"]["eval"]["differences"]
    assert alone["differs"] and among["ci"][0] < alone["ci"][0] < 0.05 < alone["ci"][1] < among["ci"][1]
    assert (same["pair"], same["differs"], same["p"]) == ("c - a", False, 1)
    assert [row[-1] for row in comparison_tables(comparison)[1].rows] == [
        "better",
        "cannot tell: every score is the same",
        "worse",
    ]


def test_the_smallest_detectable_difference_is_found_four_times_in_five():
    random = np.random.default_rng(1)
    trials = [estimate(random.normal(0, 0.3, (1, 100)), range(100)) for _ in range(600)]
    size = np.mean([trial.detectable() for trial in trials])
    assert np.mean([trial.mean + size > trial.margin() for trial in trials]) == pytest.approx(0.8, abs=0.05)


def test_an_arm_that_lost_a_seed_is_compared_on_the_seeds_that_both_have():
    scores = np.random.default_rng(0).random((3, 20))
    (difference,) = compare({"a": arm(scores), "b": arm(scores + 0.1)[1:]})["sets"]["eval"]["differences"]
    assert difference["seeds"] == 2 and difference["difference"] == pytest.approx(0.1)


def test_an_arms_name_stays_text_in_every_export():
    name, scores = "=cmd|<b>_x_ 50% & \\input{y}", np.random.default_rng(0).random((2, 5))
    comparison = compare({name: arm(scores), "b": arm(scores)})
    tables = comparison_tables(comparison)
    assert r"| =cmd\|\<b\>\_x\_ 50% \& \\input{y} |" in exports.markdown(tables)
    assert r"=cmd\textbar{}\textless{}b\textgreater{}\_x\_ 50\% \& \textbackslash{}input\{y\} &" in exports.latex(
        tables
    )
    assert next(csv.DictReader(io.StringIO(exports.spreadsheet(comparison))))["name"] == f"'{name}"
