"""Recipes of the shared stages: the stepwise planner from end to end, and what is refused or warned of."""

import pytest
from conftest import apex, read_lines, results, same_weights
from support.recipes import ASKING, idle, refusal

from apex.runs.folder import RunFolder


def test_the_stepwise_planner_trains_by_grpo(train, tmp_path):
    rl = ("rl.steps=2", "rl.questions=4", "rl.samples=4", "rl.validate_every=0")
    term = ("_target_=rewards.Weighted", "term._target_=rewards.Structure")
    rl += tuple(f"+reward.terms.structure.{key}" for key in term)
    out = train("stepwise", *ASKING, *rl)
    lines = [line for line in RunFolder(out).read_metrics() if line["stage"] == "rl"]
    assert all("reward/structure" in line and "reward/answer" in line for line in lines) and len(lines) == 2
    assert not same_weights(out / "models" / "warm_start", out / "models" / "planner")
    assert "stepwise - warm_start" in results(out)["sets"]["eval"]["differences"]
    assert apex("eval", f"run={out}", "planner.max_steps=1", f"out={tmp_path}") == 0
    assert {len(line["steps"]) for line in read_lines(tmp_path / "predictions/eval/stepwise.jsonl")} == {1}


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("cache=exact cache.path=/dev/null/cache", "cannot be made"),
        ("experiment=stepwise credit=isolated", "needs whole plans"),
        ("algorithm=more_sft planner_stage.epochs=many", "planner_stage.epochs is 'many'"),
        ("experiment=pro_step credit=joint", "dpo replaces the stage rl, and joint does too"),
    ],
)
def test_a_recipe_that_lacks_its_parts_is_refused_before_anything_is_written(overrides, message, tmp_path, capsys):
    assert message in refusal(overrides, tmp_path, capsys)


@pytest.mark.parametrize(
    ("overrides", "warned"),
    [
        ("algorithm=dapo rl.steps=0 executor.model=m", []),
        ("algorithm=more_sft rl.samples=4 rl.questions=2", ["rl.samples"]),
        ("reward=outcome schedule=linear", ["schedule"]),
    ],
)
def test_an_override_that_the_recipe_does_not_train_by_is_named(overrides, warned):
    assert idle(overrides) == warned
