"""What a comparison says of how its arms differ, beyond their names."""

from dataclasses import replace

import pytest

from apex.config.compose import compose
from apex.core import Source
from apex.runs.folder import RunFolder
from apex.runs.record import command
from apex.runs.sweeps.comparison import _arms_of
from apex.runs.sweeps.differences import other_differences

TRAIN = Source(role="train", name="train.jsonl", sha256="a" * 64, rows=5)


@pytest.fixture
def begun(tmp_path_factory):
    def begin(*overrides, source=TRAIN, precision="float32"):
        folder = RunFolder(tmp_path_factory.mktemp("run"))
        folder.begin(compose([*overrides, f"out={folder.path}"]), [source], {}, precision=precision)
        return [folder]

    return begin


def test_swept_keys_seeds_and_budgets_are_not_told(begun):
    arms = {"reward=apex": begun("reward=apex", "seed=1", "environment.batch_size=3"), "reward=default": begun()}
    assert other_differences(arms) == {}


def test_a_key_that_follows_a_swept_one_is_told(begun):
    found = other_differences({f"executor.passages={n}": begun(f"executor.passages={n}") for n in (1, 5)})
    assert "executor.passages" not in found
    assert list(found["executor.single_shot_passages"].values()) == [["executor.passages=1"], ["executor.passages=5"]]


def test_a_change_within_a_swept_section_is_told(begun):
    heavier = "reward.terms.answer.weight=5"
    arms = {"x reward=default": begun(), "y reward=default": begun(heavier), "x reward=apex": begun("reward=apex")}
    assert list(other_differences(arms)) == ["reward.terms.answer.weight"]


def test_runs_in_two_precisions_are_two_arms(begun):
    runs = [*begun(), *begun(precision="bfloat16"), *begun("seed=1", precision="bfloat16")]
    paths = [run.path for run in runs]
    assert list(_arms_of(dict.fromkeys(paths)).values()) == [paths[:1], paths[1:]]


def test_settings_files_and_precision_are_told_and_a_whole_section_only_once(begun):
    prompt = "Please think. " * 20
    arms = {
        "a": begun(f"planner.prompt='{prompt}Now {{question}}'"),
        "b": begun(f"planner.prompt='{prompt}Then {{question}}'", "rl.steps=7", "cache=exact", precision="bfloat16"),
        "c": begun(f"planner.prompt='{prompt}Now {{question}}'", source=replace(TRAIN, sha256="b" * 64)),
    }
    found = other_differences(arms)
    assert set(found) >= {"planner.prompt", "rl.steps", "cache", "the precision", "the contents of train.jsonl"}
    assert not any(key.startswith("cache.") for key in found) and found["cache"]["not set"] == ["a", "c"]
    assert found["rl.steps"]["7"] == found["the precision"]["bfloat16"] == ["b"]
    assert found["the contents of train.jsonl"] == {"SHA-256 aaaaaaaa": ["a", "b"], "SHA-256 bbbbbbbb": ["c"]}
    assert list(found["planner.prompt"])[1] == "…hink. Please think. Then {question}"


@pytest.mark.parametrize("sweep", ["engine.url='http://a/v1','http://me:pw@b/v1'", "+x={api_key:pw},{api_key:pw2}"])
def test_a_recorded_sweep_keeps_its_values_but_for_secrets(sweep):
    recorded = command("compare", ["seed=range(2)", "data.train=[a,b],[c]", sweep])
    assert recorded[1:3] == ["seed=range(2)", "data.train=[a,b],[c]"] and "pw" not in recorded[3]
