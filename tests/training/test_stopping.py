"""SIGTERM, and the checkpoints that are not written."""

import json
import os
import signal

import pytest
import torch
from conftest import apex, continuing
from support.planners import QUESTIONS, Lines, grpo, run_rl, undecided, weights

from apex.core.termination import Terminated
from apex.runs.metrics_logger import MetricsLogger
from apex.training import Checkpoints


def test_sigterm_saves_the_step_and_the_run_resumes_with_smaller_budgets(recipe, run, tmp_path, monkeypatch, capsys):
    rows = [f"evaluation.rows.{row}=null" for row in ("single_shot", "warm_start", "gold_plan")]
    quick = [*recipe, *continuing(run), *rows, "reward=outcome", "rl.steps=3", "runtime.checkpoint_every=9"]
    quick += ["evaluation.blame=false", "data.eval_size=2", "evaluation.plan_metrics.plan_f1=null"]
    record, before = MetricsLogger.record, signal.getsignal(signal.SIGTERM)

    def signalling(self, step, metrics):
        os.kill(os.getpid(), signal.SIGTERM)
        record(self, step, metrics)

    with monkeypatch.context() as patch:
        patch.setattr(MetricsLogger, "record", signalling)
        assert apex("train", *quick, f"out={tmp_path / 'stopped'}") == 143
    assert "the same command resumes" in capsys.readouterr().err and signal.getsignal(signal.SIGTERM) == before
    assert Checkpoints(tmp_path / "stopped/checkpoints/rl", 1).steps() == [1]
    budgets = ["rl.optimizer.micro_batch_tokens=64", "engine.batch_tokens=999", "environment.batch_size=2"]
    assert apex("train", *quick, *budgets, f"out={tmp_path / 'stopped'}") == 0
    assert apex("train", *quick, "rl.samples=3", f"out={tmp_path / 'stopped'}") == 2
    steps = [json.loads(line)["step"] for line in (tmp_path / "stopped/metrics.jsonl").read_text().splitlines()]
    assert steps == [1, 2, 3] and (tmp_path / "stopped/results.json").exists()


def test_the_best_weights_are_stored_once_and_serve_an_earlier_checkpoint_too(tiny, tmp_path):
    def trained(kept, must_stop=lambda: False):
        loop = grpo(
            model := tiny("llama"), undecided(model), QUESTIONS, {"checkpoints": kept}, steps=12, validate_every=2
        )
        return run_rl(loop, Lines(), must_stop), weights(model)

    result, straight = trained(Checkpoints(tmp_path / "straight", 5, at_the_end=False))
    assert Checkpoints(tmp_path / "straight", 1).steps() == [5, 10] and result.chosen_step > 1
    kept = Checkpoints(tmp_path / "stopped", 1, keep=99)
    with pytest.raises(Terminated):
        trained(kept, lambda: len(kept.steps()) == 11)
    assert kept.of_best().steps() == [result.chosen_step]
    for step in kept.steps()[1:]:
        (tmp_path / f"stopped/step-{step:06d}/state.json").unlink()
    again, resumed = trained(kept)
    assert again == result and torch.equal(resumed, straight)
