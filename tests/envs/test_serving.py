"""Search-R1's protocol from both ends. Every server here is started by the test, on the loopback address."""

import json
import signal
import socket
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest
from conftest import APEX, apex, indexed, serving, write_lines

from apex.core import InputError, Passage
from apex.io.corpus import StoredCorpus
from envs.retrieval import BM25, Http

OSLO, BERGEN = Passage("0", "Oslo", "The capital of Norway."), Passage("1", '"Bergen"', "A port of Norway.\nIt rains.")
DOCUMENT = {"id": "0", "contents": '"Oslo"\nThe capital of Norway.'}


@pytest.fixture(scope="module")
def bm25(tmp_path_factory):
    return indexed([OSLO, BERGEN], tmp_path_factory.mktemp("index"))


@contextmanager
def scripted(*replies):
    """A faulty server. A reply is a status and a body, or seconds of silence; it repeats the last."""
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            asked.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            if isinstance(reply := replies[min(len(asked), len(replies)) - 1], float):
                return time.sleep(reply)
            self.send_response(reply[0])
            self.end_headers()
            return self.wfile.write(json.dumps(reply[1]).encode())

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", asked
        finally:
            server.shutdown()


def test_the_server_replies_as_search_r1s_does(bm25):
    with serving(bm25) as url:
        assert httpx.post(url, json={"queries": ["Oslo", ""]}, trust_env=False).json() == {"result": [[DOCUMENT], []]}
        scored = httpx.post(url, json={"queries": ["Oslo"], "topk": 1, "return_scores": True}, trust_env=False)
        assert scored.json() == {"result": [[{"document": DOCUMENT, "score": bm25.search(["Oslo"], 1)[0][0].score}]]}
        assert Http(url, batch_size=1).search(["port", "Norway"], 5) == bm25.search(["port", "Norway"], 5)


def test_the_server_refuses_what_is_too_large_or_malformed_and_goes_on(bm25):
    with serving(bm25, max_bytes=500, max_queries=2) as url, httpx.Client(trust_env=False) as client:
        for body, status in (
            (json.dumps({"queries": ["a" * 600]}), 413),
            (iter([b" " * 300] * 2), 413),
            (json.dumps({"queries": ["a"] * 3}), 413),
            (json.dumps({"queries": ["a"], "topk": 10**9}), 422),
            (json.dumps({"queries": ["a"], "topk": 0}), 422),
            (json.dumps({"queries": "a"}), 422),
            ("[" * 400, 422),
            (json.dumps({"queries": ["Oslo"]}), 200),
        ):
            assert client.post(url, content=body).status_code == status


@pytest.mark.parametrize("key", ["queries", "topk", "unknown"])
def test_a_request_of_many_small_values_is_refused_before_it_is_parsed(bm25, key):
    bodies = [json.dumps({"queries": [], key: [value] * 100_000}) for value in (1, "", [[]], {"a": None})]
    with serving(bm25, max_bytes=4_000_000) as url, httpx.Client(trust_env=False) as client:
        assert [client.post(url, content=body).status_code for body in bodies] == [413] * 4
        full = client.post(url, json={"queries": ['Oslo \\", [{' * 100] * 64, "topk": 1})
        assert full.json() == {"result": [[DOCUMENT]] * 64}


def test_a_token_is_asked_for_and_a_failed_search_is_an_error(bm25, monkeypatch):
    with serving(bm25, secret="sesame") as url:
        with pytest.raises(InputError, match="status 401.*set APEX_RETRIEVER_TOKEN"):
            Http(url).check()
        monkeypatch.setenv("APEX_RETRIEVER_TOKEN", "sesame")
        assert Http(url).search(["Oslo"], 1)[0][0].passage == OSLO
    with serving(BM25()) as url, pytest.raises(InputError, match="failed 1 times .status 500"):
        Http(url, retries=0).check()


def test_passing_failures_are_retried_a_bounded_number_of_times():
    with scripted((503, ""), 0.5, (429, ""), (200, {"result": [[DOCUMENT]]})) as (url, asked):
        assert Http(url, timeout=0.3, backoff=0, retries=9).search(["Oslo"], 2)[0][0].passage == OSLO
        assert asked[:4] == [{"queries": ["Oslo"], "topk": 2, "return_scores": True}] * 4
    with scripted((500, "")) as (url, asked), pytest.raises(InputError, match="failed 3 times"):
        Http(url, retries=2, backoff=0).check()
    assert len(asked) == 3
    with socket.socket() as closed, pytest.raises(InputError, match="see that it is up"):
        closed.bind(("127.0.0.1", 0))
        Http(f"http://127.0.0.1:{closed.getsockname()[1]}", retries=1, backoff=0).check()


@pytest.mark.parametrize(
    "reply", [{"result": []}, {"result": [None]}, {"result": [[{"id": 1}]]}, {"result": [[]], "error": "x"}, "ok"]
)
def test_a_reply_that_is_not_the_protocols_is_never_an_empty_result(reply):
    with scripted((200, reply)) as (url, _), pytest.raises(InputError, match="did not reply in Search-R1's protocol"):
        Http(url).check()


def test_a_servers_ids_never_pass_for_the_corpus_own(tmp_path):
    documents = [DOCUMENT | {"id": "77"}, {"id": "1", "contents": '"Lima"\nA city.'}]
    with scripted((200, {"result": [documents]})) as (url, _):
        remote = Http(url)
        remote.open(StoredCorpus.write([OSLO, BERGEN], tmp_path / "corpus"), tmp_path)
        assert [hit.passage for hit in remote.search(["x"], 2)[0]] == [OSLO, Passage.of("Lima", "A city.")]


def test_apex_serve_offers_an_index_on_loopback_until_ctrl_c(tmp_path, monkeypatch):
    assert apex("index", write_lines(tmp_path / "corpus.jsonl", [DOCUMENT]), f"out={tmp_path / 'index'}") == 0
    monkeypatch.setenv("APEX_RETRIEVER_TOKEN", "sesame")
    with subprocess.Popen(
        [APEX, "serve", tmp_path / "index", "--port", "0"], stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            url = server.stdout.readline().strip()
            assert url.startswith("http://127.0.0.1:") and Http(url).search(["Oslo"], 1)[0][0].passage == OSLO
            assert httpx.post(url, json={"queries": []}, trust_env=False).status_code == 401
            assert apex("serve", tmp_path / "index", "--port", httpx.URL(url).port) == 2
            server.send_signal(signal.SIGINT)
            with suppress(subprocess.TimeoutExpired):
                server.wait(30)
            assert server.returncode is not None
        finally:
            server.kill()
