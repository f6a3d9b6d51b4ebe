"""`/ask` and `/score`, on a real server over a real run."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import httpx
import pytest
from conftest import listening, read_lines

import apex
from apex.core import InputError
from apex.io.batcher import Batcher
from apex.io.server import Limits
from apex.rl.replies import ReplyEnvironment
from apex.runs.answerer import Answerer
from apex.runs.exporting import compute_score
from apex.serving.service import open_server


@contextmanager
def client_of(folder, *overrides):
    with ExitStack() as closing:
        server = open_server(folder, overrides, None, Limits(100_000, 64, 10), closing)
        with listening(server.app) as url, httpx.Client(base_url=url, trust_env=False, timeout=120) as client:
            yield client


@pytest.fixture(scope="module")
def client(run):
    with client_of(run) as client:
        yield client


@pytest.fixture(scope="module")
def rollouts(run):
    return [line for step in (3, 8) for line in read_lines(run / f"rollouts/step-{step:06d}.jsonl")]


def test_questions_that_arrive_together_share_batches_and_get_their_own_answers(client, run, monkeypatch):
    questions = [line["question"] for line in read_lines(run / "predictions/eval/planner.jsonl")]
    episodes, sizes, call = apex.load(run).ask(questions), [], Answerer.__call__
    monkeypatch.setattr(Answerer, "__call__", lambda own, asked: sizes.append(len(asked)) or call(own, asked))
    with ThreadPoolExecutor(len(questions)) as pool:
        replies = list(pool.map(lambda text: client.post("/ask", json={"question": text}).json(), questions))
    assert sum(sizes) == len(questions) > len(sizes)
    for reply, episode in zip(replies, episodes, strict=True):
        assert (reply["answer"], reply["supported"]) == (episode.answer, episode.supported)
        assert reply["plan"] == (list(episode.plan.steps) if episode.plan else None)
        assert {passage["text"] for passage in reply["passages"]} == {passage.text for passage in episode.passages}


def test_requests_for_several_steps_get_the_rewards_that_rl_gave(client, rollouts):
    def score(line):
        body = {"ids": [line["id"]], "replies": ["\n".join(line["plan"])], "step": line["step"]}
        return client.post("/score", json=body).json()["scores"][0]

    with ThreadPoolExecutor(8) as pool:
        scores = list(pool.map(score, rollouts))
    assert [score["total"] for score in scores] == pytest.approx([line["reward"] for line in rollouts], abs=1e-4)
    assert any(score["total"] for score in scores) and scores[0]["terms"].keys() == rollouts[0]["terms"].keys()


def test_a_bad_request_is_refused_with_its_cause(client, rollouts):
    key = rollouts[0]["id"]
    for path, body, status, cause in (
        ("/ask", {"question": " "}, 422, "is empty"),
        ("/ask", {"question": "a" * 30_000}, 422, "20,000"),
        ("/ask", {"question": "x y " * 4000}, 422, "planner takes 256 tokens"),
        ("/ask", {"questions": ["Who?"]}, 422, "question"),
        ("/ask", {"question": "a" * 200_000}, 413, "bytes"),
        ("/score", {"ids": ["nobody"], "replies": ["Who?"]}, 422, "no question has the id"),
        ("/score", {"ids": [key], "replies": []}, 422, "one reply for each"),
        ("/score", {"ids": [key], "replies": ["Who?"], "questions": ["Why?"]}, 422, "other questions"),
        ("/score", {"ids": [key] * 65, "replies": ["Who?"] * 65}, 413, "at most 64"),
    ):
        reply = client.post(path, json=body)
        assert reply.status_code == status and cause in reply.json()["detail"], body


def test_every_route_is_documented_and_asks_for_the_token(run, monkeypatch):
    monkeypatch.setenv("APEX_RETRIEVER_TOKEN", "sesame")
    with client_of(run) as client:
        paths = client.get("/openapi.json").json()["paths"]
        assert list(paths) == ["/retrieve", "/ask", "/score"] and client.get("/docs").is_success
        assert "replies" in json.dumps(paths["/score"]["post"]["requestBody"])
        assert [client.post(path, json={}).status_code for path in paths] == [401] * 3


def test_an_override_reaches_its_route_or_is_refused(run, rollouts):
    with client_of(run, "reward=outcome", "support_model=null") as client:
        (score,) = client.post("/score", json={"ids": [rollouts[0]["id"]], "replies": ["Who?"]}).json()["scores"]
        assert list(score["terms"]) == ["answer"]
        assert client.post("/ask", json={"question": "Who?"}).json()["supported"] is None
    for override in ("rl.samples=3", "data.corpus=nowhere.jsonl", "reward=nothing", "evaluation.blame=false"):
        with pytest.raises(InputError), client_of(run, override):
            pass


def test_a_corpus_for_questions_changes_no_reward(run, rollouts, tmp_path):
    (tmp_path / "lease.txt").write_text("The lease was signed by Ann Lee.")
    line = max(rollouts, key=lambda line: line["reward"])
    with client_of(run, f"data.corpus={tmp_path}") as client:
        body = {"ids": [line["id"]] * 2, "replies": ["\n".join(line["plan"]), "Who is " + "x y " * 4000 + "?"]}
        right, overlong = client.post("/score", json=body | {"step": line["step"]}).json()["scores"]
    assert right["terms"] == pytest.approx(line["terms"], abs=1e-4) and overlong["total"] == 0


def test_verls_reward_is_the_servers_and_a_failure_is_never_a_reward(client, rollouts, monkeypatch):
    line = max(rollouts, key=lambda line: line["reward"])
    info = {"id": line["id"], "question": line["question"], "split": "train", "global_steps": line["step"] - 1}

    def reward(reply):
        return compute_score.compute_score("apex", reply, None, info, url=str(client.base_url))

    found = reward("\n".join(line["plan"]))
    assert found["score"] == pytest.approx(line["reward"], abs=1e-4) and found["reward/format"] == 1
    assert reward("Who " * 60 + "?")["score"] == 0 < reward("Who?")["score"]

    monkeypatch.setattr(compute_score, "_WAITS", (0,))
    monkeypatch.setattr(ReplyEnvironment, "score", lambda *_: 1 / 0)
    with pytest.raises(RuntimeError, match="status 500"):
        reward("Who?")


def test_an_item_that_fails_takes_no_other_of_its_batch_with_it():
    async def together():
        batcher = Batcher(lambda numbers: [12 // number for number in numbers], ThreadPoolExecutor(1))
        return await asyncio.gather(*map(batcher, (1, 2, 0, 3, 4)), return_exceptions=True)

    first, second, failed, *rest = asyncio.run(together())
    assert [first, second, *rest] == [12, 6, 4, 3] and isinstance(failed, ZeroDivisionError)
