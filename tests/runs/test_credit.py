"""Credit stays apart between the levels, and a run claims no more than it did."""

import pytest
from conftest import read_lines, results, same_weights
from support.recipes import ASKING, refusal, stages

from apex.core import Plan
from apex.models.hub import find_file
from apex.runs.folder import RunFolder

RL = ("rl.steps=2", "rl.questions=2", "rl.samples=2", "rl.validate_every=1", "evaluation.blame=false")


def test_the_executor_does_not_depend_on_the_planner(train, tiny_folder):
    common = (
        "data.planned=0.3",
        "executor.sft.share=1",
        "executor.sft.epochs=1",
        "executor.composer_questions=12",
        "evaluation.blame=false",
    )
    first, second = train("smoke", *common), train("smoke", *common, *ASKING[1:], f"planner.model={tiny_folder('t5')}")
    assert stages(first)["executor"]["composer"]["steps"]
    assert same_weights(first / "models/executor", second / "models/executor")
    keys = [RunFolder(run).manifest()["stages"]["executor"]["key"] for run in (first, second)]
    assert keys[0] == keys[1]


@pytest.mark.parametrize("recipe", ["", "experiment=stepwise", "experiment=joint", "planner=t5_base"])
def test_a_planner_that_never_sees_a_plan_is_refused(recipe, tmp_path, capsys):
    error = refusal(f"{recipe} data.planned=0 reward=outcome", tmp_path, capsys)
    assert all(way in error for way in ("no gold plan", "planner.model=RUN", "planner=few_shot", "apex label"))


def test_a_copy_of_a_published_t5_is_known_under_any_name(tmp_path, capsys):
    (tmp_path / "base").symlink_to(find_file("google/flan-t5-small", "config.json").parent)
    assert "never seen a plan" in refusal(f"planner.model={tmp_path / 'base'} data.planned=0", tmp_path, capsys)


@pytest.mark.parametrize(("val_size", "chosen_step"), [(2, 2), (20, 0)])
def test_a_tiny_val_chooses_nothing_and_a_kept_step_0_is_named(train, val_size, chosen_step, capsys):
    """The untrained models earn 0 at every step, so a val that chooses keeps the first."""
    out = train("smoke", *RL, f"data.val_size={val_size}", "planner.sft.epochs=0")
    assert stages(out)["rl"]["chosen_step"] == chosen_step
    assert f"The weights of step {chosen_step} were kept" in (out / "report.html").read_text()
    assert [line["step"] for line in RunFolder(out).read_metrics() if "val_score" in line] == [0, 1, 2]
    said = ["are one model" in text for text in (capsys.readouterr().out, (out / "report.html").read_text())]
    assert said == [results(out)["planner_unchanged"]] * 2 == [chosen_step == 0] * 2


@pytest.mark.parametrize("recipe", ["smoke", "stepwise", "joint"])
def test_every_policy_is_paid_for_the_answer_that_rl_compose_names(train, recipe):
    def last_steps_answer(compose):
        asking = ASKING if recipe == "stepwise" else (*ASKING[1:], "planner.max_new_tokens=40")
        out = train(recipe, *asking, *RL, "rl.steps=1", "rl.samples=8", "rl.temperature=0.3", f"rl.compose={compose}")
        lines = [line for line in read_lines(out / "rollouts/step-000001.jsonl") if line["steps"]]
        lines = [line for line in lines if compose or len(Plan(line["plan"]).ends) == 1]  # Any other is composed.
        assert lines
        return all(line["answer"] == line["steps"][-1]["answer"] for line in lines)

    assert last_steps_answer(False) and not last_steps_answer(True)
