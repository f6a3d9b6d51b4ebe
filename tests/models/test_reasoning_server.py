"""`engine=http` against a local server that refuses requests in the words of OpenAI's reasoning models."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from apex.core import InputError, Sampling
from apex.models import HttpEngine

RAN_OUT = (
    "Could not finish the message because max_tokens or model output limit was reached. "
    "Please try again with higher max_tokens."
)
TOO_LOW = "Invalid 'max_output_tokens': integer below minimum value. Expected a value >= 16, but got 4 instead."
UNSUPPORTED = {
    "chat_template_kwargs": "Unknown parameter: 'chat_template_kwargs'.",
    "max_tokens": "Unsupported parameter: 'max_tokens' is not supported. Use 'max_completion_tokens' instead.",
    "temperature": "Unsupported value: 'temperature' does not support 0 with this model.",
    "stop": "Unsupported parameter: 'stop' is not supported with this model.",
}
THOUGHT_TOKENS = 200


@pytest.fixture
def server():
    """It reasons for `THOUGHT_TOKENS`, and gives its `refusal` to a request that leaves less room."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            refusal = next((said for field, said in UNSUPPORTED.items() if field in asked), None)
            if not refusal:
                httpd.limits.append(asked["max_completion_tokens"])
                refusal = httpd.refusal if asked["max_completion_tokens"] <= THOUGHT_TOKENS else None
            answer = {"choices": [{"message": {"content": "Yes.\nIt is."}, "finish_reason": "stop"}]}
            self.send_response(400 if refusal else 200)
            self.end_headers()
            self.wfile.write(json.dumps({"error": {"message": refusal}} if refusal else answer).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as httpd:
        httpd.limits, httpd.refusal, httpd.url = [], RAN_OUT, f"http://127.0.0.1:{httpd.server_port}"
        threading.Thread(target=httpd.serve_forever, args=(0.01,), daemon=True).start()
        yield httpd
        httpd.shutdown()


@pytest.mark.parametrize("refusal", [RAN_OUT, TOO_LOW])
def test_the_check_at_start_up_raises_the_limit(server, refusal):
    server.refusal = refusal
    HttpEngine(server.url, "m").check()
    assert server.limits == [4, 4100]


def test_a_worker_that_made_no_check_raises_it_too_and_keeps_it(server):
    engine, sampling = HttpEngine(server.url, "m", concurrency=4), Sampling(8, stop=("\n",))
    assert [reply.text for (reply,) in engine.generate(["Is it?"] * 8, sampling)] == ["Yes."] * 8
    server.limits.clear()
    engine.generate(["Is it?"], sampling)
    assert server.limits == [4104]


def test_too_little_room_to_reason_names_the_key_that_gives_more(server):
    with pytest.raises(InputError, match="ran out of tokens while reasoning; raise the engine's reasoning_tokens"):
        HttpEngine(server.url, "m", reasoning_tokens=50).generate(["Is it?"], Sampling(8))
    assert server.limits == [8, 58]


def test_another_refusal_is_shown_and_not_tried_again(server):
    server.refusal = "This model's maximum context length is 8192 tokens."
    with pytest.raises(InputError, match="maximum context length"):
        HttpEngine(server.url, "m").check()
    assert server.limits == [4]
