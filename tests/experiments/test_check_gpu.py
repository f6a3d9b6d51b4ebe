"""`experiments.checks.gpu` runs at toy size on a CPU, and passes nothing that it should not. No time is asserted."""

import json
import math
import os
import subprocess
import sys

import pytest
from conftest import ROOT

from experiments.benchmarks.harness.models import SHAPES, random_network
from experiments.checks.gpu.learning import unmet_criteria
from experiments.checks.gpu.options import Options
from experiments.checks.gpu.recipes import attempts
from experiments.checks.gpu.runner import run_part
from experiments.checks.gpu.workloads import RECIPES, workloads

OFFLINE_MACHINE = """
import os, sys

sys.modules.update(dict.fromkeys(["ray", "vllm", "faiss", "openpyxl"]))  # Importing any of them now fails.


def refuse(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo"):
        print(event, arguments, file=open(os.environ["NETWORK_CALLS"], "a"))
        raise OSError("there is no network")


sys.addaudithook(refuse)
"""


@pytest.mark.slow
def test_every_part_runs_without_ray_vllm_or_the_hub_and_one_that_fails_loses_no_other(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(OFFLINE_MACHINE)
    machine = {
        "PYTHONPATH": tmp_path,
        "HF_HOME": tmp_path,
        "HF_HUB_CACHE": tmp_path,
        "NETWORK_CALLS": tmp_path / "calls",
    }
    command = [sys.executable, "-m", "experiments.checks.gpu", "--device", "cpu", "--size", "toy"]
    command += ["--out", tmp_path / "a b"]
    done = subprocess.run(command, cwd=ROOT, env=os.environ | machine, capture_output=True, text=True)
    results = {path.stem: json.loads(path.read_text()) for path in (tmp_path / "a b").iterdir()}
    passed = {part: result["passed"] for part, result in results.items()}
    assert passed == {"tests": True, "train": False, "bench": True, "recipes": True}, done.stderr
    assert done.returncode == 1 and len(done.stdout.splitlines()) == 4
    assert not (tmp_path / "calls").exists()
    assert all(result["hardware"]["name"] and result["versions"]["torch"] for result in results.values())

    tests, train, bench, recipes = (results[part]["figures"] for part in ("tests", "train", "bench", "recipes"))
    assert tests["passed"] == len(tests["tests"]) > 0
    assert results["train"]["error"].startswith("it did not learn: F1 went from")  # A toy has too few steps to.
    assert list(train["rows"]) == ["single_shot", "warm_start", "planner", "gold_plan"]
    assert len(train["rl_rewards"]) == 2 and not train["warnings"]
    assert bench["ratio"] == bench["trl"]["step_seconds"] / bench["ours"]["step_seconds"]
    assert 40 <= bench["ours"]["sampled_tokens"] <= 48 and 40 <= bench["trl"]["sampled_tokens"] <= 48
    assert tuple(recipes) == RECIPES and list(recipes["pro_step_7b"]) == ["warm_start", "executor", "prm", "dpo"]
    for (attempt,) in (found for stages in recipes.values() for found in stages.values()):
        assert attempt["outcome"] == "measured" and attempt["packed"] and attempt["peak_gb"] > 0


def test_a_skipped_test_is_no_pass(tmp_path, monkeypatch):

    (tests := tmp_path / "test_two.py").write_text(
        "import pytest\ndef test_runs(): assert 1\n@pytest.mark.skip(reason='needs a GPU')\ndef test_skips(): assert 1"
    )
    script = (
        "import sys; from experiments.checks.gpu import cuda_tests, options; cuda_tests._TESTS = sys.argv[1]; "
        "cuda_tests.check(options.Options('cuda', 'full', 60), print)"
    )
    done = subprocess.run([sys.executable, "-c", script, tests], cwd=ROOT, capture_output=True, text=True)
    assert "CheckFailed: 1 of 2 tests failed or were skipped" in done.stderr and "needs a GPU" in done.stdout


def test_a_part_that_runs_out_of_time_leaves_a_result_that_says_so(tmp_path):
    result = run_part("train", Options("cpu", "small", 0.01), tmp_path / "train.json")
    assert result == json.loads((tmp_path / "train.json").read_text())
    assert not result["passed"] and result["error"] == "it was stopped at the time limit of 0.01 s"


@pytest.mark.parametrize(
    ("f1_after", "rewards", "unmet"),
    [
        (0.6, [0.2, 0.1, 0.4], []),
        (0.45, [0.2, 0.1, 0.4], ["F1"]),
        (0.6, [0.4, 0.9, 0.4], ["RL's"]),
        (math.nan, [0.4, 0.3], ["F1", "RL's"]),
    ],
)
def test_a_run_has_learnt_only_if_f1_gains_enough_and_rl_raises_its_reward(f1_after, rewards, unmet):
    assert [reason.split()[0] for reason in unmet_criteria(0.1, f1_after, rewards)] == unmet


def test_a_workload_is_one_trainers_share_of_the_recipes_own_batch():
    stages = workloads("globalrag_7b")
    rl = stages["rl"]
    assert (rl.shape, rl.prompts, rl.replies, rl.reply_tokens) == ("qwen2.5-7b", 256 // 8, 5, 192)
    assert rl.settings.kl_weight == 0.001 and rl.activation_checkpointing
    assert (stages["executor"].prompts, stages["executor"].prompt_tokens) == (128 // 8, 128 + 4 * 256)


@pytest.mark.parametrize(("shape", "billions"), [("qwen2.5-1.5b", 1.54), ("qwen2.5-3b", 3.09), ("qwen2.5-7b", 7.62)])
def test_a_shape_has_as_many_weights_as_the_published_model(shape, billions):
    assert round(random_network(SHAPES[shape], "meta").num_parameters() / 1e9, 2) == billions


def test_a_stage_that_does_not_fit_is_recorded_and_tried_with_lora():
    def on_a_small_card(workload):
        rank = workload.settings.tuning.lora_rank
        return {"outcome": "measured" if rank else "out_of_memory", "lora_rank": rank}

    found = attempts(workloads("apex_7b")["rl"], on_a_small_card)
    assert [(each["outcome"], each["lora_rank"]) for each in found] == [("out_of_memory", 0), ("measured", 32)]
