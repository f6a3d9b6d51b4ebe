"""The benchmarks run, and compare like with like. No time is asserted."""

import json
import math
import os

import pytest
import torch
from conftest import benchmark, musique_row, write_lines

from apex.core import Turn
from apex.models import LanguageModel
from apex.rl.advantages import centred
from apex.rl.records import Batch
from apex.rl.update import PolicyUpdate, UpdateSettings
from apex.training import OptimizerSettings
from apex.training.optimizer import Optimizer
from experiments.benchmarks.harness.comparison import search
from experiments.benchmarks.harness.processes import OUT_OF_MEMORY, Worker

TINY = ("--shape", "tiny", "--steps", "1", "--questions", "2", "--samples", "4", "--max-new-tokens", "6")


@pytest.mark.slow
def test_the_step_benchmark_prints_one_object_with_the_ratio():
    result = json.loads(benchmark("benchmarks.step", *TINY, "--trl-micro-batch", "4", "--json").stdout)
    ours, trl = result["ours"], result["trl"]
    assert result["ratio"] == trl["step_seconds"] / ours["step_seconds"]
    assert 40 <= ours["sampled_tokens"] <= 48 and 40 <= trl["sampled_tokens"] <= 48
    assert ours["trained_tokens"] < trl["trained_tokens"] / 3


@pytest.mark.slow
def test_a_micro_batch_that_does_not_divide_the_step_is_refused():
    done = benchmark("benchmarks.step", *TINY, "--trl-micro-batch", "3")
    assert done.returncode == 2 and "must divide the step's 8 samples" in done.stderr


def test_the_scoring_benchmark_gives_the_share_of_a_step_without_its_execution(tiny_folder):
    from experiments.benchmarks.scoring import timed

    small = ("rl.steps=2", "rl.questions=2", "rl.samples=2", "data.train_size=16", "planner.max_new_tokens=4")
    found = timed("plan_only", [f"planner.model={tiny_folder('llama')}", *small])
    phases = sum(seconds for key, seconds in found.items() if key.startswith("time/") and key != "time/execute")
    assert found["share"] == pytest.approx(found["time/score"] / phases) and 0 < found["tokens"] <= 16


def test_trl_as_benchmarked_has_our_prompts_and_our_gradient(tmp_path, monkeypatch):
    from experiments.benchmarks.harness import case, models, peer

    questions, theirs, ours, turns = ("Who wrote it?", "Where was the director of the long film born?"), [], [], []
    models.save_random("tiny", questions, tmp_path)
    generate = peer.GRPOTrainer._generate_single_turn

    def watched(trainer, prompts, *rest, **options):
        result = generate(trainer, prompts, *rest, **options)
        turns.extend(Turn("", tuple(prompt), tuple(ids)) for prompt, ids in zip(prompts, result[0], strict=True))
        for weight in trainer.model.parameters():
            weight.register_post_accumulate_grad_hook(lambda weight: setattr(weight, "summed", weight.grad.clone()))
        theirs.extend(trainer.model.parameters())
        return result

    monkeypatch.setattr(peer.GRPOTrainer, "_generate_single_turn", watched)
    peer.measure(case.Case(str(tmp_path), "cpu", (questions,), 4, 6, 0), 2, {})

    model = LanguageModel.load(str(tmp_path), "cpu")
    assert [turn.prompt_ids for turn in turns[::4]] == model.codec.prompts(
        [case.PROMPT.format(question=question) for question in questions]
    )
    monkeypatch.setattr(Optimizer, "apply", lambda *_: ours.extend(w.grad for w in model.network.parameters()) or {})
    rewards = case.rewards(8, 1)
    PolicyUpdate(model, UpdateSettings(OptimizerSettings(1)))(
        Batch(1, turns, centred(rewards[:4]) + centred(rewards[4:]))
    )
    found, expected = (torch.cat([g.flatten() for g in grads]) for grads in (ours, [w.summed for w in theirs]))
    assert (found - expected).norm() < 1e-3 * expected.norm()


@pytest.mark.slow
def test_the_retrieval_benchmark_runs_ours_and_the_peer():
    done = benchmark("benchmarks.retrieval", "--passages", 300, "--queries", 10, "--actors", "--json")
    assert done.returncode == 0, done.stderr
    assert {"build_peak_gb", "bm25s_queries_per_second"} <= set(json.loads(done.stdout)["sizes"]["300"])


@pytest.mark.slow
def test_the_recall_check_gives_a_served_retriever_the_same_recall(world, tmp_path):
    questions = write_lines(tmp_path / "dev.jsonl", map(musique_row, world.train[:6]))
    names = ("bm25", "http, serving bm25", "hybrid")
    done = benchmark("checks.recall", questions, tmp_path / "indexes", "--retriever", *names, "--depth", 3, "--json")
    assert done.returncode == 0, done.stderr
    local, served, hybrid = json.loads(done.stdout)["retrievers"].values()
    assert local == served and 0.5 < hybrid["alone"]["2"] <= hybrid["alone"]["10"]


def test_the_search_takes_trls_fastest_setup_and_says_what_it_could_not_try():
    def trial(setup):
        if setup["micro_batch"] > 64:
            raise torch.OutOfMemoryError
        return 64 / setup["micro_batch"] - 0.5 * setup["cudnn"]

    setups = [{"cudnn": False}, {"cudnn": True}]
    best, trials = search(trial, setups, (32, 64, 128, 256), math.inf)
    assert best == {"micro_batch": 64, "cudnn": True}
    assert [each.get("seconds") or each["error"] for each in trials] == [2, 1, "out of memory", 0.5]

    best, trials = search(trial, setups, (32, 64), 0)
    assert best == {"micro_batch": 32, "cudnn": False}
    assert [each["error"] for each in trials] == ["not tried: the search had used its time"] * 2


@pytest.mark.slow
def test_a_worker_keeps_its_process_until_a_call_fails():
    with Worker() as worker:
        first = worker.call(os.getpid)
        assert worker.call(os.getpid) == first != os.getpid()
        with pytest.raises(OUT_OF_MEMORY):
            worker.call(os._exit, 1)
        assert worker.call(os.getpid) != first
