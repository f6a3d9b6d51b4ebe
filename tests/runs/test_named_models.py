"""Models that are named on the command line: their defaults, and evaluating them with no run."""

import pytest
from conftest import apex, musique_row, read_lines, write_lines
from transformers import AutoConfig, AutoTokenizer

import apex as library
from apex.config.compose import compose
from apex.runs import untrained
from apex.runs.implied import with_implied_groups

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def test_a_chat_model_gets_chat_prompts_and_safe_rates_unless_a_group_is_chosen(tiny_folder):
    values = compose(with_implied_groups([f"planner.model={SMOL}", f"executor.model={SMOL}"]))
    assert values == compose(["planner=chat", "executor=chat"])
    assert values["rl"]["optimizer"]["learning_rate"] == 5e-6
    for kept in (["planner=t5", f"planner.model={SMOL}"], [f"planner.model={tiny_folder('llama')}"]):
        assert with_implied_groups(kept) == kept


def test_a_large_chat_model_gets_lora_unless_told_otherwise(tmp_path):
    AutoTokenizer.from_pretrained(SMOL).save_pretrained(tmp_path)
    AutoConfig.from_pretrained(SMOL, num_hidden_layers=300).save_pretrained(tmp_path)
    values = compose(with_implied_groups([f"planner.model={tmp_path}", "rl.tuning.lora_rank=8"]))
    assert (values["planner"]["sft"]["tuning"]["lora_rank"], values["rl"]["tuning"]["lora_rank"]) == (32, 8)
    assert untrained.config([f"planner.model={tmp_path}", "executor=chat"])["executor"]["model"] == str(tmp_path)


def test_named_models_are_evaluated_and_asked_with_no_copy_and_a_users_parser(tiny_folder, world, tmp_path, capsys):
    data = write_lines(tmp_path / "dev.jsonl", map(musique_row, world.val[:3]))
    named = [f"planner.model={tiny_folder('llama')}", f"executor.model={tiny_folder('t5')}", f"data.eval={data}"]
    named += ["runtime=inline", "evaluation.plan_metrics.plan_f1=null", "executor.max_new_tokens=2"]
    assert apex("eval", *named, "planner.max_new_tokens=3", f"out={tmp_path / 'a'}") == 0
    assert "3 of 3 replies on eval were not valid, such as" in capsys.readouterr().out
    assert not list((tmp_path / "a").rglob("*.safetensors"))
    assert apex("ask", tmp_path / "a", "Who?") == 0

    (tmp_path / "own.py").write_text("def steps(reply, first):\n    return [first, 'Where is #1?']\n")
    parser = f"planner.parser={{_target_:'{tmp_path}/own.py:steps',first:Who}}"
    found = library.evaluate(*named, parser, "planner.chat.stop=[e]", out=tmp_path / "b")
    assert [line["plan"] for line in read_lines(found.path / "predictions/eval/planner.jsonl")] == [
        ["Who", "Where is #1?"]
    ] * 3


@pytest.mark.parametrize(
    ("given", "said"),
    [([], "or a model, as planner.model=NAME"), ([f"planner.model={SMOL}", "rl.steps=3"], "only acts in `apex train`")],
)
def test_an_evaluation_with_no_run_refuses_what_it_cannot_use(given, said, capsys):
    assert apex("eval", *given) == 2 and said in capsys.readouterr().err
