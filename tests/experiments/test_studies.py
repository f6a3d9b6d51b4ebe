"""The studies on real data: their arms, and their tables."""

from pathlib import Path

import pandas as pd
import pytest
from conftest import TESTS

from apex.config.compose import compose
from apex.config.schema import validate
from apex.runs.recipe import list_stages
from experiments.studies import ablation, methods, mix, no_plans, reward_schemes
from experiments.studies.harness import Results, Setting


def test_the_mean_of_the_sets_weighs_each_set_alike_and_pairs_the_questions():
    sizes, leads = {"musique": 4, "nq": 12}, {"musique": 10, "nq": 0}
    lines = pd.DataFrame(
        {"set": name, "arm": arm, "row": "r", "seed": 0, "question": i, "group": i, "f1": 5 * i + more * leads[name]}
        for name, size in sizes.items()
        for more, arm in enumerate("ab")
        for i in range(size)
    )
    results = Results(lines.assign(name=lines.arm + ".r"), pd.DataFrame())
    assert results.interval("musique", "b.r", "a.r") == "+10.0 [+10.0, +10.0]"
    assert results.interval(list(sizes), "b.r", "a.r").startswith("+5.0 [")
    assert results.interval(list(sizes), "b.r", "c.r") == ""


def test_a_row_with_one_seed_is_set_against_every_seed_of_another():
    scores = [("a.r", 0, 10), ("b.r", 0, 20), ("b.r", 1, 40)]
    lines = pd.DataFrame(
        {"set": "nq", "name": name, "seed": seed, "question": i, "group": i, "f1": f1 + i}
        for name, seed, f1 in scores
        for i in range(8)
    )
    results = Results(lines, pd.DataFrame())
    assert results.interval("nq", "b.r", "a.r").startswith("+20.0 [")
    assert results.interval("nq", "a.r", "b.r").startswith("-20.0 [")


@pytest.mark.parametrize(("arm", "stage"), [("rl", "rl"), ("sft", "more_sft")])
def test_each_arm_of_the_ablation_trains_the_instruct_model_in_one_way(arm, stage):
    config = validate(compose(ablation.arms(Setting(Path("data"), Path("runs"), 0))[arm]))
    assert {entry.stage.name for entry in list_stages(config)} & {"rl", "more_sft"} == {stage}
    assert config.planner.sft.epochs == 0


def test_the_reward_schemes_get_equal_episodes():
    configs = [compose(arm) for arm in reward_schemes.arms(Setting(Path("data"), Path("runs"), 0)).values()]
    assert len({(c["rl"]["steps"], c["rl"]["questions"], c["rl"]["samples"]) for c in configs}) == 1


@pytest.mark.parametrize("study", [ablation, methods, mix, no_plans, reward_schemes])
def test_the_kept_tables_are_those_of_the_kept_scores(study, tmp_path):
    folder = TESTS.parent / "experiments" / "results" / study.__name__.rpartition(".")[2]
    if not folder.exists():
        pytest.skip("the study has no results")
    assert study.tables(Results.read(folder), tmp_path) + "\n" == (folder / "tables.md").read_text()
