"""`engine=http`: a model behind an OpenAI-style chat server, which is used as it is, and not trained."""

import re
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from apex.core import Completion, InputError, Prompt, Sampling, Turn
from apex.core.chat import before_stop
from apex.core.errors import require
from apex.core.hashing import derive_seed
from apex.io.endpoint import Endpoint, RefusedError, RetryPolicy
from apex.io.masking import strings_in
from apex.models.chat_reply import ChatReply, parse_reply
from apex.models.chat_request import ChatRequests

_CHARACTERS_PER_TOKEN = 4
_ROUTE = "/chat/completions"
_TOO_FEW_TOKENS = re.compile(r"output limit was reached|max_\w*tokens\b.*below minimum", re.IGNORECASE)
"""What OpenAI says, with status 400, when a model reasons past the limit on its tokens, or could not begin under it."""
_OUT_OF_TOKENS = b'{"choices": [{"message": {"reasoning": true}, "finish_reason": "length"}]}'
"""The reply by which other servers say the same."""


class HttpEngine:
    """An `Engine` over an OpenAI-style chat server. It gives no token ids, so it cannot sample for RL."""

    def __init__(
        self,
        url: str,
        model: str,
        concurrency: PositiveInt = 8,
        timeout: PositiveFloat = 120,
        retries: NonNegativeInt = 6,
        backoff: NonNegativeFloat = 1,
        key_variable: str = "APEX_ENGINE_KEY",
        request: dict[str, Any] | None = None,
        reasoning_tokens: NonNegativeInt = 4096,
    ) -> None:
        """`request` adds fields to every request, and takes out those that it sets to None. See `RetryPolicy`.

        A model that reasons gets `reasoning_tokens` on top of the tokens that its answer may have.
        """
        # A run's config may be someone else's, and must not be able to send just any of your secrets to its url.
        require(key_variable.startswith("APEX_"), "key_variable names an environment variable; begin it with APEX_")
        base, mark, query = url.partition("?")
        base = base.rstrip("/").removesuffix(_ROUTE)
        full = base + ("" if base.count("/") > 2 else "/v1") + _ROUTE + mark + query
        patience, hidden = RetryPolicy(timeout, retries, backoff), strings_in(request)
        self._server = Endpoint("model server", full, "/v1", key_variable, patience, "shorten the prompts", hidden)
        self._model, self._concurrency = model, concurrency
        self._requests = ChatRequests(model, reasoning_tokens, request or {})

    def check(self) -> None:
        """Check that the server answers. A reply may be cut off here: real requests may leave room to reason."""
        with self._server.connected() as post:
            reply = self._ask(post, Sampling(4), ("Say yes.", 0))
        if reply.finished:
            self._require_answer(reply, may_be_empty=False)

    def generate(self, prompts: Sequence[str], sampling: Sampling, role: str = "") -> list[list[Completion]]:
        """Send one request per sample, since not every server takes `n`."""
        count = sampling.samples
        asked = [(text, sampling.first * count + i * count + k) for i, text in enumerate(prompts) for k in range(count)]
        threads = ThreadPoolExecutor(self._concurrency)
        with self._server.connected() as post:
            try:
                found = list(threads.map(partial(self._complete, post, sampling, role), asked))
            finally:
                threads.shutdown(wait=False, cancel_futures=True)
        return [found[start : start + count] for start in range(0, len(found), count)]

    def clip(self, texts: Sequence[str], tokens: int) -> list[str]:
        """Cut each text to an estimate of `tokens` tokens, since only the server has the tokenizer."""
        return [text[: tokens * _CHARACTERS_PER_TOKEN] for text in texts]

    def can_write(self, text: str) -> bool:
        return True

    def _complete(
        self, post: Callable[[object], bytes], sampling: Sampling, role: str, asked: tuple[str, int]
    ) -> Completion:
        """Get one completion. An empty reply is how an executor declines, but a judge must give a verdict."""
        reply = self._ask(post, sampling, asked)
        self._require_answer(reply, may_be_empty=role != "judge")
        text, stopped = before_stop(reply.text, sampling.stop)
        return Completion(text.strip(), Turn(role, (), (), reply.logprobs), reply.finished or stopped, reply.tokens)

    def _require_answer(self, reply: ChatReply, may_be_empty: bool) -> None:
        if reply.fault or not (reply.text or may_be_empty):
            fault = reply.fault or "the reply is empty; check that the server's model is a chat model"
            raise InputError(f"{self._server} gave no answer from {self._model}: {fault}")

    def _ask(self, post: Callable[[object], bytes], sampling: Sampling, asked: tuple[str, int]) -> ChatReply:
        """Send a request until it has a form that the server takes, and room for the model to reason if it does."""
        prompt, seed, requests = Prompt.of(asked[0]), derive_seed(sampling.seed, asked[1]) % 2**31, self._requests
        while True:
            body = requests.body(prompt, sampling, seed)
            try:
                reply = self._parsed(post(body))
            except RefusedError as refusal:
                if _TOO_FEW_TOKENS.search(refusal.said):
                    reply = parse_reply(_OUT_OF_TOKENS)
                elif requests.learn(body, refusal.said):
                    continue
                else:
                    raise
            requests.reasons |= reply.reasoned or not (reply.text or reply.finished)
            if (reply.text and reply.finished) or requests.body(prompt, sampling, seed) == body:
                return reply

    def _parsed(self, reply: bytes) -> ChatReply:
        try:
            return parse_reply(reply)
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError, OverflowError):
            raise InputError(f"{self._server} did not reply with a chat completion; check its url") from None
