"""The cluster recipes, `apex export` and `apex doctor`."""

import json
from contextlib import ExitStack

import pytest
import torch
import transformers as hf
from conftest import apex, continuing, results, same_weights

from apex.config.compose import CONF, compose
from apex.config.schema import validate
from apex.models import VllmEngine
from apex.runs.folder import RunFolder
from apex.runs.resources import RunResources

RECIPES = sorted(path.stem for path in (CONF / "experiment").glob("*_[0-9]b.yaml"))


@pytest.mark.parametrize("name", RECIPES)
def test_a_cluster_recipe_runs_scaled_down(name, tiny_folder, tmp_path):
    full = compose([f"experiment={name}", "retriever.encoder.model=intfloat/e5-small-v2"])
    assert full["planner"]["model"] == full["executor"]["model"] == f"Qwen/Qwen2.5-{name[-2]}B-Instruct"
    with ExitStack() as closing:
        parts = RunResources(validate(full), RunFolder(tmp_path), RunFolder(tmp_path), closing)
        assert parts.workers.cluster.request.least == 8 and isinstance(parts.engines.planner("unread"), VllmEngine)
    small = [
        f"{role}.{key}"
        for role in ("planner", "executor")
        for key in (f"model={tiny_folder('qwen2')}", "max_new_tokens=4")
    ]
    small += [
        "data=small_world",
        "planner.sft.share=0.1",
        "executor.sft.share=0.08",
        "executor.composer_questions=4",
        "data.train_size=8",
        "data.eval_size=2",
        "retriever=bm25",
        "engine=torch",
    ]
    small += ["runtime=inline", "runtime.device=cpu", "rl.steps=1", "rl.questions=2"]
    small += ["executor.max_passage_tokens=16", "executor.check_steps=0", "evaluation.blame=false"]
    if name.startswith("globalrag"):
        small.append("reward.terms.semantic.term.matcher.encoder.model=intfloat/e5-small-v2")
    if name.startswith("pro_step"):
        assert [full["tree"][key] for key in ("iterations", "branching", "depth")] == [64, 3, 7]
        small += ["tree.questions=2", "tree.iterations=2", "stepwise.max_new_tokens=4", "planner.max_steps=2"]
        small += ["prm.prompts.max_new_tokens=20", "prm.prompts.max_passage_tokens=16"]
    assert apex("train", f"experiment={name}", *small, f"out={tmp_path}") == 0
    assert full["method"]["name"] in results(tmp_path)["sets"]["eval"]["rows"]


def test_export_merges_a_checkpoints_adapters_and_keeps_the_prompts(run, recipe, tmp_path, capsys):
    lora = [*recipe, *continuing(run), "rl.steps=4", "rl.tuning.lora_rank=4"]
    stages = ",".join(f"{{_target_:apex.runs.stages.{s}}}" for s in ("Index", "WarmStart", "ExecutorSft", "PlannerRl"))
    lora += ["rl.questions=4", "rl.samples=48"]  # Few of this planner's plans are valid, and only those teach.
    lora += ["reward=outcome", "+reward.terms.shape={_target_:rewards.Weighted,term:{_target_:rewards.Structure}}"]
    assert (
        apex(
            "train", *lora, "reward.terms.answer.weight=0", f"stages=[{stages}]", f"out={(source := tmp_path / 'run')}"
        )
        == 0
    )
    for step in (2, 4):
        assert apex("export", source, "--step", step, "--out", tmp_path / str(step)) == 0
        assert same_weights(tmp_path / f"{step}/planner", source / "models/planner") == (step == 4)
    assert apex("export", run, "--dtype", "bfloat16", "--out", tmp_path / "half") == 0
    assert hf.AutoModelForSeq2SeqLM.from_pretrained(tmp_path / "half/executor").dtype == torch.bfloat16
    assert json.loads((tmp_path / "half/planner/prompts.json").read_text())["plan"] == "Steps: {question}"
    assert apex("export", run, "--out", tmp_path / "half") == 2 and "empty or new" in capsys.readouterr().err
    assert apex("export", run, "--step", 3, "--out", tmp_path / "x") == 2 and "6, 8" in capsys.readouterr().err


def test_doctor_finds_a_clash_of_names_and_a_cluster_that_is_too_small(tmp_path, monkeypatch, capsys):
    def findings(*overrides):
        status = apex("doctor", "--json", *overrides)
        checks = json.loads(capsys.readouterr().out)["checks"]
        assert status == any(check["status"] == "problem" for check in checks)
        return " ".join(check["detail"] for check in checks if check["status"] == "problem")

    monkeypatch.chdir(tmp_path)
    assert findings(f"out={tmp_path}") == ""
    (tmp_path / "rewards.py").touch()
    said = findings("runtime.train_workers=9999")
    assert "rewards.py shadows" in said and "9999 for training" in said
    (nvidia := tmp_path / "site/apex-0.1.dist-info").mkdir(parents=True)
    (nvidia / "METADATA").write_text("Name: apex\nVersion: 0.1\n")
    (nvidia / "top_level.txt").write_text("apex\n")
    monkeypatch.syspath_prepend(nvidia.parent)
    said = findings("runtime.address=local")
    assert "apex also installs `apex`" in said and "HOST:PORT" in said


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_doctor_misses_a_recipes_gpu_unless_it_is_asked_about_another_card(tiny_folder, capsys):
    recipe = ["experiment=qwen_24gb", f"planner.model={tiny_folder('qwen2')}"]
    for card, gpus in (([], "problem"), (["--gpu-memory", 24], "absent")):
        assert apex("doctor", "--json", *recipe, *card) == (gpus == "problem")
        found = {check["name"]: check["status"] for check in json.loads(capsys.readouterr().out)["checks"]}
        assert (found["GPUs"], found["memory"], found["cluster"]) == (gpus, "ok", "ok")
