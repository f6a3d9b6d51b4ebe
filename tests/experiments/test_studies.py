"""The tables of the study of several data sets."""

import pandas as pd
import pytest

from apex.config.compose import compose
from apex.config.schema import validate
from apex.runs.recipe import list_stages
from experiments.studies import mix as mix_study


def test_the_mean_of_the_sets_weighs_each_set_alike_and_pairs_the_questions():
    sizes, leads = {"musique": 4, "nq": 12}, {"musique": 10, "nq": 0}
    lines = pd.DataFrame(
        {"set": name, "row": row, "seed": 0, "question": i, "group": i, "f1": 5 * i + (row == "planner") * leads[name]}
        for name, size in sizes.items()
        for row in ("planner", "warm_start")
        for i in range(size)
    )
    assert mix_study.interval(lines, ["musique"], "planner", "warm_start") == "+10.0 [+10.0, +10.0]"
    assert mix_study.interval(lines, list(sizes), "planner", "warm_start").startswith("+5.0 [")
    assert mix_study.interval(lines, list(sizes), "planner", "gold_plan") == ""


@pytest.mark.parametrize(("arm", "stage"), [("planner", "rl"), ("more_sft", "more_sft"), ("own_samples", "star")])
def test_each_arm_trains_the_planner_in_one_way(arm, stage):
    config = validate(compose(["experiment=mix_cpu", "data.train=a", "data.eval=b", *mix_study.ARMS[arm]]))
    assert {entry.stage.name for entry in list_stages(config)} & {"rl", "more_sft", "star"} == {stage}
