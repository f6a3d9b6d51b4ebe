"""`engine=http` against a real server over a real model; copies of a model; teachers and judges."""

import json
import threading
import time
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import torch
from conftest import apex, continuing, indexed, read_lines
from support.executor import BOOK, DECOY, EXAMPLE, FILM, IVAN
from support.planners import LONG, QUESTIONS, Lines, grpo, run_rl, undecided, weights

from apex.agents import Planner, PlannerSettings
from apex.core import Episode, Example, GoldStep, InputError, Sampling
from apex.models import HttpEngine, LanguageModel, TorchEngine, Tuning
from apex.rl.engines import Engines
from apex.rl.losses import importance_weights
from apex.training import Checkpoints
from apex.training.teaching import lessons, teach
from rewards import Judge


@pytest.fixture
def server(flan):
    """Answers with flan-t5-small, after the statuses in `failures`."""
    one_at_a_time = threading.Lock()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            httpd.active.append(self)
            httpd.seen.append((self.path, self.headers["Authorization"], len(httpd.active), asked))
            time.sleep(httpd.delay)
            with one_at_a_time:
                status, body = httpd.failures.pop(0) if httpd.failures else 200, f"bad: {self.headers['Authorization']}"
                if status == 200:
                    ((reply,),) = flan.generate([asked["messages"][0]["content"]], Sampling(asked["max_tokens"]))
                    text = reply.text or "unanswerable"  # A tiny planner's nonsense can draw endless blanks.
                    choice = {"message": {"content": text}, "finish_reason": ("length", "stop")[reply.finished]}
                    body = json.dumps({"choices": [choice], "usage": {"total_tokens": reply.cost.tokens}})
            httpd.active.remove(self)
            self.send_response(200 if status == "junk" else status)
            self.end_headers()
            self.wfile.write(body.encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as httpd:
        httpd.failures, httpd.seen, httpd.active, httpd.delay = [], [], [], 0
        httpd.url = f"http://127.0.0.1:{httpd.server_port}"
        threading.Thread(target=httpd.serve_forever, daemon=True).start()
        yield httpd
        httpd.shutdown()


def test_http_keeps_order_bounds_concurrency_and_retries(server, flan):
    prompts, sampling = [f"Say the number {n}." for n in range(6)], Sampling(4)
    server.failures, server.delay = [429, 503, 500], 0.05
    found = HttpEngine(server.url, "m", concurrency=2, backoff=0.01, request={"seed": None}).generate(prompts, sampling)
    expected = flan.generate(prompts, sampling)
    assert [(r.text, r.cost, r.finished) for (r,) in found] == [(r.text, r.cost, r.finished) for (r,) in expected]
    assert len(server.seen) == 9 and max(active for _, _, active, _ in server.seen) == 2
    assert server.seen[0][0] == "/v1/chat/completions" and "seed" not in server.seen[0][3]


@pytest.mark.parametrize(
    ("failures", "said"), [([401], "set APEX_ENGINE_KEY"), ([500] * 9, "failed 3 times"), (["junk"], "did not reply")]
)
def test_http_fails_briefly_and_never_repeats_the_key(server, monkeypatch, failures, said):
    monkeypatch.setenv("APEX_ENGINE_KEY", "sesame")
    server.failures = list(failures)
    with pytest.raises(InputError, match=said) as caught:
        HttpEngine(f"{server.url}/v1/", "m", retries=2, backoff=0).check()
    assert "sesame" not in str(caught.value) and len(server.seen) == min(len(failures), 3)


def test_http_times_out_and_takes_no_key_from_its_config(server):
    server.delay = 0.5
    with pytest.raises(InputError, match="timed out"):
        HttpEngine(server.url, "m", timeout=0.05, retries=0).check()
    for url, variable in (("http://a:b@127.0.0.1", "APEX_A"), (server.url, "HOME")):
        with pytest.raises(InputError):
            HttpEngine(url, "m", key_variable=variable)


def test_a_server_is_the_executor_and_the_judge_and_its_key_is_not_stored(server, recipe, run, tmp_path, monkeypatch):
    monkeypatch.setenv("APEX_ENGINE_KEY", "sesame")
    keys = [
        f"{node}.{key}"
        for node in ("engine", "reward.terms.judge.term.engine")
        for key in (f"url={server.url}", "model=m")
    ]
    rows = [f"evaluation.rows.{row}=null" for row in ("warm_start", "gold_plan")]
    quick = [*recipe, *continuing(run), *rows, "rl.steps=1", "evaluation.blame=false", "data.eval_size=2"]
    assert apex("train", *quick, "engine=http", "reward=judge", *keys, f"out={tmp_path}") == 0
    assert {key for _, key, _, _ in server.seen} == {"Bearer sesame"}
    assert any("Given answer" in asked["messages"][0]["content"] for *_, asked in server.seen)
    assert all(line["answer"] for line in read_lines(tmp_path / "predictions/eval/single_shot.jsonl"))
    assert not any(b"sesame" in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert not (tmp_path / "models/executor").exists()
    assert apex("ask", tmp_path, "Who?", "method=single_shot", f"engine.url={server.url}") == 0


def test_a_teacher_trains_the_executor(server, recipe, run, tmp_path):
    stages = "stages=[{_target_:apex.runs.stages.Index},{_target_:apex.runs.stages.ExecutorSft}]"
    teacher = ["teacher=http", f"teacher.url={server.url}", "teacher.model=m", "executor.max_new_tokens=12"]
    assert apex("train", *recipe, "runtime=inline", *teacher, stages, f"out={tmp_path}") == 0
    summary = json.loads((tmp_path / "manifest.json").read_text())["stages"]["executor"]["summary"]
    assert 0 < summary["kept_trajectories"] < summary["trajectories"] and summary["steps"] > 0


def test_only_a_teachers_right_answers_are_kept(flan, executor_settings, tmp_path):
    settings, retriever = replace(executor_settings, compose=False), indexed([FILM, DECOY, IVAN, BOOK], tmp_path)
    example = replace(EXAMPLE, steps=(EXAMPLE.steps[0], GoldStep("Paris"), *EXAMPLE.steps[2:]))
    right, wrong = teach(lessons([example], settings)[:2], flan, retriever, flan, settings)
    assert wrong == [] and [shown.target for shown in right] == ["Ivan"] and FILM.text in right[0].prompt
    assert [lesson.task.text for lesson in lessons([Example("1", "Q?", ("A",))], settings)] == ["Q?"]


def test_the_judge_pays_for_a_yes_and_asks_only_in_doubt(flan):
    judge = Judge(flan, "Passage: A {answer}.\nIs the passage about an {gold}?")
    answers = ("dog", "stone", "Animal.", "")
    episodes = [Episode("", None, answer=answer) for answer in answers]
    assert judge.score([Example("1", "Please answer.", ("animal",))] * 4, episodes) == [1, 0, 1, 0]


def on_a_copy(tiny, folder, checkpoints=None, **changes):
    model = tiny("llama")
    undecided(model)
    model.save(folder / "start")
    engine = TorchEngine(LanguageModel.load(str(folder / "start"), "cpu", frozen=True))
    planner = Planner(engine, PlannerSettings("{question}", max_new_tokens=16))
    parts = {"engines": Engines(copy=engine, folder=folder / "new", pack=dict), "checkpoints": checkpoints}
    return model, planner, grpo(model, planner, QUESTIONS, parts, **changes)


@pytest.mark.parametrize(("lora_rank", "overlap"), [(0, False), (8, False), (0, True)])
def test_rl_learns_from_a_copy_that_is_stale_only_with_overlap(tiny, tmp_path, lora_rank, overlap):
    (_, planner, loop), log = on_a_copy(tiny, tmp_path, tuning=Tuning(lora_rank), overlap=overlap), Lines()
    run_rl(loop, log)
    gaps = [line["engine_gap"] for line in log.lines.values() if "engine_gap" in line]
    assert gaps[0] < 1e-4 and (max(gaps) > 1e-3) == overlap
    assert planner.plan(["Question 0?"])[0].text == LONG


@pytest.mark.parametrize("names_of_0_2", [False, True])
def test_with_overlap_a_resumed_run_equals_a_straight_one(tiny, tmp_path, names_of_0_2):
    def run(name, log):
        model, _, loop = on_a_copy(tiny, tmp_path, Checkpoints(tmp_path / name, every=1), steps=6, overlap=True)
        if names_of_0_2:
            snapshot = loop.snapshot
            loop.snapshot = lambda: as_released(snapshot())
        run_rl(loop, log)
        return weights(model)

    def as_released(snapshot):
        if ahead := snapshot["ahead"]:
            del ahead["step"]
            ahead |= {"longest": ahead.pop("max_new_tokens"), "imitated": ahead.pop("replayed")}
        return snapshot

    with pytest.raises(KeyboardInterrupt):
        run("stopped", Lines(stop_at=4))
    assert torch.equal(run("stopped", Lines()), run("straight", Lines()))


def test_importance_weights_are_truncated_above_only():
    found = importance_weights(torch.tensor([0.1, 0.2, 0.9]).log(), torch.tensor([0.4, 0.2, 0.1]).log(), cap=2)
    assert found.tolist() == pytest.approx([0.25, 1, 2])


def test_vllm_refuses_before_a_run_begins(recipe, tmp_path, capsys):
    assert apex("train", *recipe, "engine=vllm", f"out={tmp_path / 'out'}") == 2
    assert "engine=vllm" in capsys.readouterr().err and not (tmp_path / "out").exists()


def test_a_server_plans_and_answers_with_no_run_and_is_not_trained(server, tmp_path, capsys):
    small = ["data=small_world", "data.eval_size=2", "runtime=inline", "evaluation.plan_metrics.plan_f1=null"]
    served = ["engine=http", f"engine.url={server.url}", "engine.model=m", "evaluation.blame=false"]
    assert apex("eval", *small, *served, "planner.max_new_tokens=4", f"out={tmp_path / 'eval'}") == 0
    assert {asked["messages"][-1]["content"].startswith("Break into") for *_, asked in server.seen} == {True, False}
    served = [text.replace("engine", "planner_engine") for text in served]
    assert apex("train", *small, *served, f"out={tmp_path / 'run'}") == 2
    assert "is for `apex eval`" in capsys.readouterr().err


def test_keep_last_on_a_server_is_refused_before_any_training(recipe, tmp_path, capsys):
    server = ["engine=http", "engine.url=http://127.0.0.1:1", "engine.model=unused"]
    assert apex("train", *recipe, *server, "runtime=inline", "executor.keep_last=0.01", f"out={tmp_path}/run") == 2
    assert "set executor.keep_last=0" in capsys.readouterr().err
    assert not list(tmp_path.rglob("*.safetensors"))
