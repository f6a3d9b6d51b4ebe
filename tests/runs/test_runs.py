"""Whole runs of tiny models, through the command line. Ray is real."""

import io
import json
import os
import shutil
import signal
import subprocess
import time
from contextlib import ExitStack, suppress

import pytest
import transformers as hf
from conftest import (
    APEX,
    apex,
    apex_process,
    continuing,
    hotpot_row,
    musique_row,
    read_lines,
    results,
    same_weights,
    write_lines,
)
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from apex.io.corpus import StoredCorpus
from apex.models import LanguageModel
from apex.runs.folder import RunFolder
from apex.runs.loggers import tensorboard_logger
from apex.training import Checkpoints
from apex.training.optimizer import Optimizer
from envs.datasets import World

ROWS = ["single_shot", "warm_start", "planner", "gold_plan"]


def untimed(folder):
    return [
        {k: v for k, v in line.items() if k != "seconds" and "time/" not in k}
        for line in RunFolder(folder).read_metrics()
    ]


def test_the_run_folder_holds_what_the_docs_say(run):
    manifest, found = json.loads((run / "manifest.json").read_text()), results(run)["sets"]["eval"]
    assert manifest["format"] == 1 and all(stage["done"] for stage in manifest["stages"].values())
    assert {(entry["role"], entry["rows"]) for entry in manifest["inputs"]} == {
        ("train", 48),
        ("val", 4),
        ("eval", 8),
        ("planner", 0),
        ("executor", 0),
    }
    assert found["n"] == 8 and list(found["rows"]) == ROWS
    for row in ROWS:
        lines = read_lines(run / "predictions" / "eval" / f"{row}.jsonl")
        assert len(lines) == 8 and {"id", "answer", "plan", "steps"} <= set(lines[0])
    assert [line["step"] for line in RunFolder(run).read_metrics() if line["stage"] == "rl"] == list(range(1, 9))
    assert set(read_lines(run / "rollouts" / "step-000008.jsonl")[0]["terms"]) == {
        "format",
        "plan_quality",
        "subgoal",
        "answer",
        "support_recall",
        "thrift",
    }
    assert sorted(path.name for path in (run / "checkpoints" / "rl").iterdir()) == ["step-000006", "step-000008"]
    assert {"before", "after"} <= set(results(run)["executor"])
    assert list((run / "tensorboard" / "rl").iterdir()) and (run / "report.html").is_file()
    assert not same_weights(run / "models" / "planner", run / "models" / "warm_start")
    assert hf.AutoModelForCausalLM.from_pretrained(run / "models" / "planner").config.model_type == "gpt2"


def test_tensorboard_shows_each_step_of_a_resumed_stage_once(tmp_path):
    for after, steps, value in ((0, (1, 2, 3), 1.0), (1, (2, 3, 4), 2.0)):
        with ExitStack() as closing:
            record = tensorboard_logger(tmp_path, after, closing)
            for step in steps:
                record(step, {"loss": value, "reward/answer": 0})
    shown = EventAccumulator(str(tmp_path)).Reload()
    assert [(event.step, event.value) for event in shown.Scalars("loss")] == [(1, 1), (2, 2), (3, 2), (4, 2)]
    assert len(shown.Scalars("reward/answer")) == 4


def test_ray_survives_ctrl_c_and_kill_and_ends_as_a_straight_inline_run(run, recipe, tmp_path, capsys, monkeypatch):
    """From a folder whose own rewards.py, envs.py and conf/ would break anything that picked them up."""
    for name in ("rewards.py", "envs.py", "conf/__init__.py"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("raise SystemExit('shadowed')")
    (tmp_path / "conf" / "config.yaml").write_text("unrelated: 1")
    out, command = tmp_path / "out", [APEX, "train", *recipe, "out=out"]
    log = tmp_path / "log.txt"
    monkeypatch.setenv("PYTHONFAULTHANDLER", "1")

    def as_from_a_terminal():
        """A shell's background job, as pytest may be, has Ctrl-C ignored and hands that on."""
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    for stage, step, stop in (("warm_start", 15, signal.SIGINT), ("rl", 3, signal.SIGKILL)):
        with log.open("w") as file:
            process = subprocess.Popen(command, cwd=tmp_path, stderr=file, preexec_fn=as_from_a_terminal)
        deadline = time.monotonic() + 300
        try:
            while not any(x["stage"] == stage and x["step"] >= step for x in RunFolder(out).read_metrics()):
                assert process.poll() is None, log.read_text()
                assert time.monotonic() < deadline
                time.sleep(0.02)
            os.kill(process.pid, signal.SIGSTOP)
            assert apex("train", *recipe, f"out={out}") == 2
            assert "another process is using it" in capsys.readouterr().err
        finally:
            process.send_signal(stop)
            process.send_signal(signal.SIGCONT)
        with suppress(subprocess.TimeoutExpired):
            process.wait(60)
        process.send_signal(signal.SIGABRT)  # One that still runs prints where each thread is.
        assert process.wait() == (130 if stop == signal.SIGINT else -signal.SIGKILL), log.read_text()

    with (out / "metrics.jsonl").open("a") as file:
        file.write('{"stage": "rl", "st')
    finished = apex_process(*command[1:], "runtime.pool.actors=2", cwd=tmp_path)
    assert finished.returncode == 0, finished.stderr
    assert "warm_start: already done" in finished.stderr and "gold_plan" in finished.stdout
    assert "On eval, `planner` scores" in finished.stdout and f"apex ask {out} '" in finished.stdout
    assert all(same_weights(out / "models" / role, run / "models" / role) for role in ("planner", "executor"))
    assert untimed(out) == untimed(run)
    assert results(out) == results(run)


def test_a_changed_config_is_refused_by_its_key_and_nothing_is_touched(run, recipe, capsys):
    before = {path: path.stat().st_mtime_ns for path in run.rglob("*") if path.is_file()}
    assert apex("train", *recipe, f"out={run}", "rl.clip=0.3") == 2
    assert "rl.clip was 0.2 and is now 0.3" in capsys.readouterr().err
    assert apex("train", *recipe, f"out={run}", "rl.steps=4") == 2
    assert "has reached step 8" in capsys.readouterr().err
    assert before == {path: path.stat().st_mtime_ns for path in run.rglob("*") if path.is_file()}


def test_a_run_that_is_extended_equals_a_longer_one_and_a_plan_reward_never_executes(run, recipe, tmp_path):
    """It also starts from an earlier run's models, and skips their stages."""
    common = ["train", *recipe, "runtime=inline", "reward=apex", f"planner.model={run}", f"executor.model={run}"]
    common += ["planner.sft.epochs=0", "executor.sft.epochs=0", "reward.terms.matching_f1.term.threshold=0.5"]
    common += ["rl.decay=false"]
    for name, steps in (("extended", 3), ("extended", 5), ("straight", 5)):
        assert apex(*common, f"rl.steps={steps}", f"out={tmp_path / name}") == 0
    assert same_weights(tmp_path / "extended/models/planner", tmp_path / "straight/models/planner")
    assert same_weights(tmp_path / "straight/models/warm_start", run / "models/planner")
    assert results(tmp_path / "extended") == results(tmp_path / "straight")
    rollouts = [line for path in (tmp_path / "straight/rollouts").iterdir() for line in read_lines(path)]
    assert any(line["plan"] for line in rollouts)
    assert all(line["steps"] == [] and line["cost"]["calls"] == 1 for line in rollouts)


def test_a_run_whose_rate_has_decayed_keeps_no_tensors_in_checkpoints_and_goes_on_from_its_planner(
    run, recipe, tmp_path
):
    rows = [f"evaluation.rows.{row}=null" for row in ROWS if row != "planner"]
    out, common = tmp_path / "out", ["train", *recipe, *continuing(run), *rows, "runtime.trim_checkpoints=true"]
    common += ["rl.validate_every=0", "evaluation.plan_metrics.plan_f1=null", "data.eval_size=2", f"out={out}"]
    common += ["rl.questions=4", "rl.samples=16", "reward=no_gold_plans"]  # So that some plan is valid, and teaches.
    assert apex(*common, "rl.steps=3") == 0
    assert [path.name for path in (out / "checkpoints/rl").rglob("*")] == ["step-000003", "state.json"]
    assert apex("export", out, "--step", 3, "--out", tmp_path / "three") == 0
    assert same_weights(tmp_path / "three/planner", out / "models/planner")
    before, started = untimed(out), []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Optimizer, "apply", lambda own, step: started.append(step) or {})
        assert apex(*common, "rl.steps=5", "runtime.trim_checkpoints=false", "runtime.keep_checkpoints=9") == 0
    assert started == [4, 5] and untimed(out)[:3] == before
    assert same_weights(tmp_path / "three/planner", out / "models/planner")  # No update was applied.
    assert not same_weights(out / "models/planner", out / "models/warm_start")
    assert Checkpoints(out / "checkpoints/rl", 1).steps() == [4, 5]  # Step 3's weights are gone.


def test_a_run_that_is_still_training_gets_a_report_of_what_it_has(run, tmp_path):
    out = RunFolder(shutil.copytree(run, tmp_path / "out", ignore=shutil.ignore_patterns("models", "*.html")))
    out.record_stage("rl", out.manifest()["stages"]["rl"] | {"done": False})
    with out.locked(), out.metrics.open("a") as file:
        print('{"stage": "rl", "st', end="", file=file, flush=True)
        assert apex("report", out.path) == 0
    page = out.report.read_text()
    assert "It has reached step 8 of the stage rl." in page and ">Rollouts</h2>" in page and ">Scores</h2>" not in page


def test_files_train_with_a_users_own_reward_and_retriever_on_ray(recipe, world, tmp_path, monkeypatch, capsys):
    write_lines(tmp_path / "full.jsonl", map(musique_row, world.train[:30]))
    write_lines(tmp_path / "plans.jsonl", [musique_row(e, paragraphs=False) for e in world.train[30:]])
    write_lines(tmp_path / "dev.jsonl", map(musique_row, world.val))
    (tmp_path / "rewards.py").write_text(
        "from apex.core import Need\nfrom envs.retrieval import BM25\n"
        "class Searches:\n    needs = frozenset({Need.EXECUTION})\n"
        "    def score(self, examples, episodes): return [-e.cost.searches for e in episodes]\n"
        "class Fixed(BM25):\n    def search(self, queries, k): return super().search(['born'] * len(queries), k)\n"
    )
    for group, text in {
        "reward": "{_target_: rewards.Scheme, terms: "
        "{mine: {_target_: rewards.Weighted, term: {_target_: 'rewards.py:Searches'}}}}",
        "retriever": "{_target_: 'rewards.py:Fixed'}",
        "experiment": "# @package _global_\nrl: {steps: 2, questions: 2, samples: 4, validate_every: 1}",
    }.items():
        (tmp_path / "conf" / group).mkdir(parents=True)
        (tmp_path / "conf" / group / "mine.yaml").write_text(text)
    command = [
        "train",
        *recipe[1:],
        "experiment=mine",
        "reward=mine",
        "retriever=mine",
        "out=out",
    ]
    command += ["data=files", "data.train=[full.jsonl,plans.jsonl]", "data.eval=dev.jsonl", "val.share=0.3"]
    finished = apex_process(*command, cwd=tmp_path)
    assert finished.returncode == 0, finished.stderr
    assert "the term mine is left out for" in finished.stderr
    lines = read_lines(tmp_path / "out/predictions/eval/single_shot.jsonl")
    assert len({json.dumps(line["steps"][0]["rounds"][0]["passages"]) for line in lines}) == 1

    monkeypatch.chdir(tmp_path)
    for name, addition in (("rewards.py", "# Edited."), ("dev.jsonl", json.dumps(musique_row(world.train[0])))):
        with open(name, "a") as file:
            file.write(addition)
        assert apex(*command) == 2 and f"{name}: has changed" in capsys.readouterr().err


def test_answers_alone_train_with_the_terms_that_they_support(run, recipe, world, tmp_path, capsys):
    train, dev = (write_lines(tmp_path / n, map(hotpot_row, e)) for n, e in (("a", world.train), ("b", world.val)))
    common = [
        "train",
        "runtime=inline",
        "data=files",
        f"data.train={train}",
        f"data.eval={dev}",
        f"out={tmp_path / 'out'}",
    ]
    common += [
        f"planner.model={run}",
        f"executor.model={run}",
        "rl.steps=1",
        "rl.questions=2",
        "executor.max_new_tokens=4",
    ]
    assert apex(*common, "reward=apex") == 2
    assert "no term is usable" in capsys.readouterr().err and not (tmp_path / "out").exists()
    assert apex(*common, "credit=isolated") == 2 and "needs gold plans" in capsys.readouterr().err
    assert apex(*common, "reward=no_gold_plans") == 0
    rows = results(tmp_path / "out")["sets"]["eval"]["rows"]
    assert list(rows) == ROWS[:3] and sum(rows["planner"]["blame"].values()) == 1 - rows["planner"]["em"]
    assert rows["planner"]["blame"]["retriever"] == rows["single_shot"]["blame"]["planner"] == 0


@pytest.mark.parametrize("method", ["planner", "single_shot", "gold_plan", "closed_book"])
def test_eval_predicts_every_question_of_a_new_file(run, world, tmp_path, method, capsys):
    rows = [musique_row(example) for example in world.evals["eval"][:7]]
    rows[0]["paragraphs"].append({"idx": 9, "title": "New", "paragraph_text": "Only in the eval file."})
    gold, out = write_lines(tmp_path / "gold.jsonl", rows), tmp_path / "out"
    assert (
        apex(
            "eval", f"run={run}", f"data.eval={gold}", f"method={method}", "evaluation.batch_questions=3", f"out={out}"
        )
        == 0
    )
    found = results(out)["sets"]["eval"]
    assert found["n"] == 7 and list(found["rows"]) == [method]
    passages = {p["text"] for p in read_lines(out / "corpus/passages.jsonl")}
    assert passages > {"Only in the eval file.", *(p["text"] for p in read_lines(run / "corpus/passages.jsonl"))}
    capsys.readouterr()
    assert apex("score", gold, out / f"predictions/eval/{method}.jsonl", "--json") == 0
    assert json.loads(capsys.readouterr().out)["f1"] == found["rows"][method]["f1"]


def test_eval_on_the_runs_own_data_repeats_its_row(run, tmp_path):
    assert apex("eval", f"run={run}", f"out={tmp_path / 'out'}") == 0
    assert (
        results(tmp_path / "out")["sets"]["eval"]["rows"]["planner"] == results(run)["sets"]["eval"]["rows"]["planner"]
    )


def test_eval_warns_of_training_questions_and_another_world_brings_its_own_corpus(run, tmp_path, capsys):
    seen = write_lines(tmp_path / "seen.jsonl", map(musique_row, World(48, 4, 8, single_hop=0.15).load().train[:3]))
    assert apex("eval", f"run={run}", f"data.eval={seen}", f"out={tmp_path / 'seen'}") == 0
    assert "3 of 3 questions overlap the training data" in capsys.readouterr().err
    assert (
        apex(
            "eval", f"run={run}", "data.seed=1", "method=single_shot", "executor.passages=3", f"out={tmp_path / 'new'}"
        )
        == 0
    )
    assert tuple(StoredCorpus(tmp_path / "new/corpus")) == World(48, 4, 8, seed=1, single_hop=0.15).load().corpus
    lines = read_lines(tmp_path / "new/predictions/eval/single_shot.jsonl")
    assert len(lines[0]["steps"][0]["rounds"][0]["passages"]) == 6


def test_plans_with_no_passages_train_with_a_warning(run, world, tmp_path, capsys):
    train, dev = (
        write_lines(tmp_path / n, [musique_row(x, False) for x in e]) for n, e in (("a", world.train), ("b", world.val))
    )
    command = ["train", "experiment=smoke", "runtime=inline", "data=files", f"data.train={train}", f"data.eval={dev}"]
    command += [f"planner.model={run}", f"executor.model={run}", "executor.max_new_tokens=4", "rl.steps=1"]
    assert apex(*command, "evaluation.plans_only=[eval]", f"out={tmp_path / 'plans'}") == 0
    rows = results(tmp_path / "plans")["sets"]["eval"]["rows"]
    assert list(rows) == ROWS[1:3] and "f1" not in rows["planner"] and rows["planner"]["calls"] == 1
    assert apex(*command, f"out={tmp_path / 'out'}") == 0
    assert "only plan scores mean anything" in capsys.readouterr().err
    assert results(tmp_path / "out")["sets"]["eval"]["rows"]["gold_plan"]["plan_f1"] == 1


def test_ask_prints_the_plan_the_evidence_and_the_answer(run, capsys):
    line = next(line for line in read_lines(run / "predictions/eval/planner.jsonl") if line["plan"])
    assert apex("ask", run, line["question"]) == 0
    shown = capsys.readouterr().out
    assert f"1. {line['plan'][0]}" in shown and "search: " in shown and "\nAnswer: " in shown
    assert line["answer"].strip() in shown.partition("\nAnswer: ")[2]
    assert apex("ask", run, "What is the capital of France?") == 0
    verdict, offers = capsys.readouterr().out.split("This run's corpus is fictional")
    assert "Answer: unknown. No evidence supports an answer" in verdict and len(offers.splitlines()) == 4


def test_ask_with_no_question_answers_each_line_and_loads_its_models_once(run, capsys, monkeypatch):
    loaded, load = [], LanguageModel.load
    monkeypatch.setattr(
        LanguageModel, "load", lambda name, *rest, **more: loaded.append(name) or load(name, *rest, **more)
    )
    monkeypatch.setattr("sys.stdin", io.StringIO(f"Who is A?\n\n{'x' * 25_000}\nWho is B?\n"))
    assert apex("ask", run, "executor.passages=2") == 2
    shown = capsys.readouterr()
    assert shown.out.count("\nAnswer: ") == len(loaded) == 2 and "Question: Who is B?" in shown.out
    assert "apex ask: the question" in shown.err


@pytest.mark.slow
def test_wandb_gets_the_steps_and_the_scores_offline(run, recipe, tmp_path, monkeypatch):
    for name in ("WANDB_CACHE_DIR", "WANDB_CONFIG_DIR", "WANDB_DATA_DIR"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    quick = [*recipe, *continuing(run), "rl.steps=1", "logging.wandb={mode:offline}", "evaluation.rewards=false"]
    quick += [f"evaluation.rows.{row}=null" for row in ("single_shot", "warm_start", "gold_plan")]
    finished = apex_process("train", *quick, f"out={tmp_path / 'out'}")
    assert finished.returncode == 0, finished.stderr
    logs = list((tmp_path / "out/wandb").glob("offline-run-*/*.wandb"))
    logged = b"".join(path.read_bytes() for path in logs)
    assert b"rl/reward/plan_quality" in logged and b"evaluate/eval/rows/planner/f1" in logged
    assert len({path.name for path in logs}) == 1
