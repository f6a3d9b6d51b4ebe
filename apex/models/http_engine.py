"""`engine=http`: a model behind an OpenAI-style chat server, as executor, teacher or judge."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from apex.core import Completion, InputError, Sampling, Turn
from apex.core.errors import require
from apex.core.hashing import derive_seed
from apex.io.endpoint import Endpoint, RetryPolicy
from apex.io.masking import strings_in
from apex.models.chat_reply import ChatReply, parse_reply

_CHARACTERS_PER_TOKEN = 4
_ROUTE = "/chat/completions"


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
    ) -> None:
        """`request` adds fields to every request, and takes out those that it sets to None. See `RetryPolicy`."""
        # A run's config may be someone else's, and must not be able to send just any of your secrets to its url.
        require(key_variable.startswith("APEX_"), "key_variable names an environment variable; begin it with APEX_")
        base, mark, query = url.partition("?")
        base = base.rstrip("/").removesuffix(_ROUTE)
        full = base + ("" if base.count("/") > 2 else "/v1") + _ROUTE + mark + query
        patience, hidden = RetryPolicy(timeout, retries, backoff), strings_in(request)
        self._server = Endpoint("model server", full, "/v1", key_variable, patience, "shorten the prompts", hidden)
        self._model, self._concurrency, self._request = model, concurrency, request or {}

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
        return Completion(reply.text, Turn(role, (), (), reply.logprobs), reply.finished, reply.tokens)

    def _require_answer(self, reply: ChatReply, may_be_empty: bool) -> None:
        if reply.fault or not (reply.text or may_be_empty):
            fault = reply.fault or "the reply is empty; check that the server's model is a chat model"
            raise InputError(f"{self._server} gave no answer from {self._model}: {fault}")

    def _ask(self, post: Callable[[object], bytes], sampling: Sampling, asked: tuple[str, int]) -> ChatReply:
        body = {
            "model": self._model,
            "messages": [{"role": "user", "content": asked[0]}],
            "max_tokens": sampling.max_new_tokens,
            "temperature": sampling.temperature,
            "seed": derive_seed(sampling.seed, asked[1]) % 2**31,
        }
        reply = post({key: value for key, value in (body | self._request).items() if value is not None})
        try:
            return parse_reply(reply)
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError, OverflowError):
            raise InputError(f"{self._server} did not reply with a chat completion; check its url") from None
