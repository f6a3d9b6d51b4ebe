"""What a server's replies may be taken for, what its errors may show, and how long a retry waits."""

import json
import logging
import socket
import threading
import traceback
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote

import pytest
from conftest import apex, continuing

from apex.core import Chat, InputError, Prompt, Sampling, Segment, Shot
from apex.models import HttpEngine
from envs.retrieval import Http

KEY = "sk/open+sesame&42"


@pytest.fixture
def server():
    """It gives its `replies` in turn, and repeats the last. Each is a status, a body and any headers."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            httpd.seen.append((self.path, json.loads(self.rfile.read(int(self.headers["Content-Length"])))))
            status, body, *headers = httpd.replies[min(len(httpd.seen), len(httpd.replies)) - 1]
            if status:
                self.send_response(status)
                for header in headers:
                    self.send_header(*header)
                self.end_headers()
            self.wfile.write((body if isinstance(body, str) else json.dumps(body)).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as httpd:
        httpd.seen, httpd.url = [], f"http://127.0.0.1:{httpd.server_port}"
        threading.Thread(target=httpd.serve_forever, args=(0.01,), daemon=True).start()
        yield httpd
        httpd.shutdown()


def chat(content, reason="stop", usage=None, logprobs=None, **message):
    choice = {"message": {"content": content, **message}, "finish_reason": reason, "logprobs": logprobs}
    return 200, {"choices": [choice], "usage": usage}


def ask(server, reply, role="executor"):
    server.replies = [reply]
    return HttpEngine(server.url, "m").generate(["Who?"], Sampling(8), role)[0][0]


@pytest.mark.parametrize(
    ("reply", "said"),
    [
        (chat(None, "length"), "ran out of tokens before it answered; raise the engine's reasoning_tokens"),
        (chat("\n", "length"), "ran out of tokens before it answered"),
        (chat("", "length", reasoning_content="Hm, so"), "ran out of tokens while reasoning"),
        (chat("<think>\nYes, or maybe", "length"), "ran out of tokens while reasoning"),
        (chat("<think>Yes.</think>\n", "length"), "ran out of tokens while reasoning"),
        (chat("<think>Yes."), "only reasoning"),
        (chat(None, reasoning="Oslo"), "only reasoning"),
        (chat("", usage={"completion_tokens_details": {"reasoning_tokens": 8}}), "only reasoning"),
        (chat("", "content_filter"), "refused"),
        (chat(None, refusal="I cannot."), "refused"),
        (chat(None, "tool_calls", tool_calls=[{}]), "called a tool"),
        (chat(None), "has no content"),
        (chat("", "abort"), "has no content"),
    ],
)
def test_a_reply_without_content_is_no_answer_in_any_role(server, reply, said):
    for role in ("executor", "judge", ""):
        with pytest.raises(InputError, match=f"gave no answer from m: .*{said}"):
            ask(server, reply, role)


def test_a_thought_is_no_part_of_the_answer_or_of_its_confidence(server):
    pieces = {"<think>": -1, "No": -2, "</": -3, "think>": -4, "Oslo": -0.5}
    logprobs = {"content": [{"token": token, "logprob": value} for token, value in pieces.items()]}
    found = ask(server, chat("".join(pieces), logprobs=logprobs))
    assert (found.text, found.turn.logprobs) == ("Oslo", (-0.5,))
    for reply in (chat("No.\n</think>\n\nOslo"), chat("Oslo", reasoning_content="No."), chat("Oslo", "length")):
        assert ask(server, reply).text == "Oslo"


def test_a_request_has_the_whole_chat_with_thinking_off(server):
    server.replies, around = [chat("Oslo. Or", "length")], Chat("Be brief.", (Shot("A?", "a"),))
    prompt = Prompt("Who?", around, [Segment("<search>x</search>"), Segment("\nfound\n", inserted=True)])
    ((reply,),) = HttpEngine(server.url, "m").generate([prompt], Sampling(8, stop=(".",)))
    ((_, body),) = server.seen
    assert (reply.text, reply.finished, body["stop"]) == ("Oslo", True, ["."])
    assert [m["content"] for m in body["messages"]] == ["Be brief.", "A?", "a", "Who?", "<search>x</search>", "found"]
    assert [m["role"][0] for m in body["messages"]] == list("suauau")
    assert body["chat_template_kwargs"]["enable_thinking"] is False


def test_a_reasoning_server_gets_the_fields_that_it_takes_and_room_to_think(server):
    refusals = [
        "Unknown parameter: 'chat_template_kwargs'.",
        "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.",
        "Unsupported value: 'temperature' does not support 0.",
    ]
    spent = chat("", "length", usage={"completion_tokens_details": {"reasoning_tokens": 8}})
    parts = [{"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}, {"type": "text", "text": "Oslo\nIt"}]
    server.replies = [*((400, {"error": {"message": said}}) for said in refusals), spent, chat(parts)]
    engine = HttpEngine(server.url, "m", reasoning_tokens=100)
    assert [engine.generate(["Who?"], Sampling(8, stop=("\n",)))[0][0].text for _ in range(2)] == ["Oslo"] * 2
    assert len(server.seen) == 6 and server.seen[-1][1].keys() == {"model", "messages", "seed", "max_completion_tokens"}
    assert server.seen[-1][1]["max_completion_tokens"] == 108


def test_a_field_that_the_user_set_is_not_dropped(server):
    server.replies = [(400, "temperature is too high")]
    with pytest.raises(InputError, match="temperature is too high"):
        HttpEngine(server.url, "m", request={"temperature": 9}).check()
    assert len(server.seen) == 1


def test_an_executor_may_end_its_reply_at_once_but_not_a_judge_or_a_model_told_to_say_yes(server):
    assert ask(server, chat("")).text == ""
    for way in (lambda: ask(server, chat(""), "judge"), HttpEngine(server.url, "m").check):
        with pytest.raises(InputError, match="the reply is empty"):
            way()


@pytest.mark.parametrize("node", ["engine", "teacher"])
def test_a_run_stops_at_a_model_that_only_reasons(server, recipe, run, tmp_path, capsys, node):
    server.replies = [chat(None, "length", reasoning_content="Hm")]
    served = [f"{node}=http", f"{node}.url={server.url}", f"{node}.model=m", f"out={tmp_path}"]
    stages = "stages=[{_target_:apex.runs.stages.Index},{_target_:apex.runs.stages.ExecutorSft}]"
    quick = [*continuing(run), "rl.steps=0"] if node == "engine" else ["runtime=inline", stages]
    assert apex("train", *recipe, *quick, *served) == 2
    assert "ran out of tokens while reasoning" in capsys.readouterr().err and len(server.seen) > 1
    assert not (tmp_path / "results.json").exists()


def shown(call, caplog):
    with caplog.at_level(logging.DEBUG), pytest.raises(InputError) as caught:
        call()
    return "".join(traceback.format_exception(caught.value)) + caplog.text


ECHOES = [KEY, quote(KEY, safe=""), KEY.replace("/", "\\/"), KEY.replace("&", "&amp;"), "." * 180 + KEY]


@pytest.mark.parametrize(
    "reply",
    [
        *((404, echo) for echo in ECHOES),
        (503, KEY),
        (302, "", ("Location", f"/?key={quote(KEY)}")),
        (200, {"error": f"bad key {KEY}"}),
        (200, {"result": [[{"id": "1", "contents": "x", "score": KEY}]]}),
        (None, f"HTTP/1.1 {KEY}\r\n\r\n"),  # httpx quotes a status line that it cannot read.
    ],
)
def test_a_key_is_sent_as_given_and_never_shown(server, caplog, monkeypatch, reply):
    server.replies, query = [reply], f"?v=1&key={quote(KEY, safe='')}"
    said = shown(Http(server.url + query, retries=0).check, caplog)
    said += shown(HttpEngine(server.url, "m", retries=0, request={"auth": {"key": KEY}}).check, caplog)
    said += shown(HttpEngine(server.url + query, "m", retries=0).check, caplog)
    assert server.seen[2][0] == f"/v1/chat/completions{query}"
    monkeypatch.setenv("APEX_RETRIEVER_TOKEN", KEY)
    said += shown(Http(server.url, retries=0).check, caplog)
    assert server.seen[0][0] == f"/retrieve{query}" and server.seen[1][1]["auth"] == {"key": KEY}
    assert f"the retriever at {server.url}/retrieve " in said and "open" not in said.replace("opening", "")


def test_a_query_is_not_shown_for_a_server_that_is_down_or_a_url_that_is_wrong(caplog):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        down = f"http://127.0.0.1:{closed.getsockname()[1]}/?sesame"
        for url in (down, "http://127.0.0.1:sesame", "127.0.0.1?key=sesame"):
            said = shown(lambda url=url: Http(url, retries=0).check(), caplog)
            assert "sesame" not in said


def test_a_retry_waits_twice_as_long_each_time_or_as_the_server_asks_up_to_a_minute(server, monkeypatch):
    waits = []
    monkeypatch.setattr("time.sleep", waits.append)
    server.replies = [(503, ""), (503, ""), (429, "", ("Retry-After", "45")), (429, "", ("Retry-After", "999"))]
    server.replies += [(429, "", ("Retry-After", "1")), (500, "")]
    with pytest.raises(InputError, match="failed 7 times"):
        Http(server.url, retries=6, backoff=2).check()
    assert 2 < waits[0] <= 2.5 and 4 < waits[1] <= 5 and 32 < waits[4] <= 40
    assert [waits[2], waits[3], *waits[5:]] == [45, 60, 60]
