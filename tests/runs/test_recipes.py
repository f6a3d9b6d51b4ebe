"""Recipes of the shared stages: the stepwise planner from end to end, and what is refused or warned of."""

import re

import pytest
from conftest import apex, musique_row, read_lines, results, same_weights, write_lines
from support.recipes import ASKING, idle, refusal

from apex.agents.composing import settled_answer
from apex.config.compose import compose
from apex.config.schema import validate
from apex.core import Fact, Task
from apex.runs.folder import RunFolder
from apex.runs.recipe import idle_warnings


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


def test_the_papers_ablation_is_one_table_whose_first_rows_have_the_untrained_executor(
    tiny_folder, world, tmp_path, capsys
):
    for name, examples in (("train", world.train[:24]), ("a", world.train[24:28]), ("b", world.train[28:32])):
        write_lines(tmp_path / f"{name}.jsonl", map(musique_row, examples))
    model, out = tiny_folder("llama"), tmp_path / "run"
    answering = f"executor.model={model} executor.max_new_tokens=4 retriever=bm25 runtime.precision=float32".split()
    data = f"data.eval=[{tmp_path}/a.jsonl,{tmp_path}/b.jsonl]", f"data.train={tmp_path}/train.jsonl"
    small = "executor.sft.share=1 executor.sft.optimizer.learning_rate=0.05 planner.max_new_tokens=8 reward=apex"
    small += " planner.chat.examples=[] rl.steps=1 rl.questions=2 rl.validate_every=1 rl.validate_answers=true"
    small += " evaluation.plan_metrics.plan_f1=null executor.sft.tuning.lora_rank=0 val.share=0.2"
    recipe = "experiment=apex_cpu", f"planner.model={model}", *answering, *data, *small.split()
    assert apex("train", *recipe, f"out={out}") == 0
    table = capsys.readouterr().out.partition("F1 on every set")[2]
    rows = re.findall(r"^\W*(\w+) .*\[.*\[", table, re.MULTILINE)
    assert rows == ["no_planning", "prompted_planner", "planner_rl", "single_shot", "planner"]
    assert all("val_f1" in line for line in RunFolder(out).read_metrics() if line["stage"] == "rl")

    same_prompts = f"executor.model={model}", "executor=t5_base", "executor.max_new_tokens=4", "method=single_shot"
    assert apex("eval", f"run={out}", *same_prompts, "method.agent.passages=2", f"out={tmp_path / 'eval'}") == 0
    untrained, trained, named = (
        [line["answer"] for line in read_lines(folder / f"predictions/a/{row}.jsonl")]
        for folder, row in ((out, "no_planning"), (out, "single_shot"), (tmp_path / "eval", "single_shot"))
    )
    assert untrained == named != trained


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


def test_settings_of_an_sft_that_the_recipe_leaves_out_are_said_to_have_no_effect():
    def warnings(*given):
        overrides = ["experiment=mix_cpu", "data.train=a", "data.eval=b", *given]
        return list(idle_warnings(overrides, validate(compose(overrides))))

    assert warnings("executor.sft.share=0.5") == [
        "executor.sft.share: no effect, as this run has executor.sft.epochs=0"
    ]
    assert warnings("executor.sft.share=0.5", "executor.sft.epochs=1") == []


@pytest.mark.parametrize("experiment", ["2wiki_cpu", "mix_cpu", "apex_cpu"])
def test_a_recipe_for_comparisons_never_takes_the_last_look_up_as_the_answer(experiment):
    settings = validate(compose([f"experiment={experiment}", "data.train=a", "data.eval=b"])).executor
    question = "Do Jaws and Psycho have the same director?"
    facts = Fact("Who directed Jaws?", "Steven Spielberg"), Fact("Who directed Psycho?", "Alfred Hitchcock")
    assert settled_answer(Task(question, question, facts), settings) is None
