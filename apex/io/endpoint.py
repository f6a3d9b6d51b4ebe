"""Posting JSON to a server, with a timeout and bounded retries. Its errors never show a key or the URL's query.

httpx and tenacity are imported only once a server is used.
"""

import json
import logging
import os
import random
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from apex.core.errors import InputError, require
from apex.io.masking import query_secrets, redact

TOKEN_VARIABLE = "APEX_RETRIEVER_TOKEN"
"""The variable that holds the token of `apex serve`, for the server and for its clients."""
_LONGEST_REPLY = 256 * 2**20
_LONGEST_WAIT = 60.0
_LIBRARY_LOGS = ("httpx", "httpcore.http11")
"""The loggers that record each request's URL and each reply's headers."""


@dataclass(frozen=True)
class RetryPolicy:
    """The timeout and the retry policy for requests to a server."""

    timeout: float
    """Seconds for each try."""
    retries: int
    backoff: float
    """Seconds before the first retry. The wait then doubles, and is longer if the server asks for that."""


class _TransientError(Exception):
    """A failure that is worth a retry."""

    def __init__(self, reason: str, retry_after: int = 0) -> None:
        super().__init__(reason)
        self.retry_after = retry_after


class RefusedError(InputError):
    """A server's refusal of a request, with all that the server said."""

    said = ""


def secret(variable: str) -> str:
    """Return the key in an environment variable. Keys are never config, so that they stay out of run folders."""
    found = os.environ.get(variable, "").strip()
    require(found.isascii() and found.isprintable(), f"{variable} must be printable ASCII; choose another token")
    return found


class Endpoint:
    """A URL that takes JSON by POST, with a bearer token and retries.

    `path` is used if `url` has none. `variable` names the environment variable that holds the key. `smaller` tells the
    user how to make a request smaller. `hidden` are values in the requests that may be secrets too.
    """

    def __init__(
        self,
        name: str,
        url: str,
        path: str,
        variable: str,
        patience: RetryPolicy,
        smaller: str,
        hidden: Iterable[str] = (),
    ) -> None:
        import httpx

        form = f"http://HOST:PORT{path}"
        try:
            address = httpx.URL(url)
        except httpx.InvalidURL:
            raise InputError(f"url is not valid; write it as {form}") from None  # httpx would quote a part of it.
        require(address.scheme in ("http", "https") and address.host, f"write url as {form}")
        require(not address.userinfo, f"url holds a password; set {variable} instead")
        self._url = address.copy_with(path=path) if address.path == "/" else address
        self._name, self._variable, self._patience, self._smaller = name, variable, patience, smaller
        self._hidden = [*hidden, *query_secrets(address.query.decode())]

    def __str__(self) -> str:
        return f"the {self._name} at {self._url.copy_with(query=None, fragment=None)}"

    def redact(self, text: str) -> str:
        """Return what the server or httpx said without any secret. Shorten it afterwards, or half of one may stay."""
        return redact(text, [secret(self._variable), *self._hidden])

    @contextmanager
    def connected(self) -> Iterator[Callable[[object], bytes]]:
        """Yield a function that posts a body and returns the reply. Several threads may call it."""
        import httpx

        key = secret(self._variable)
        headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {key}"} if key else {})
        local = self._url.host in ("localhost", "127.0.0.1", "::1")  # No proxy can reach it.
        options: dict[str, Any] = {"timeout": self._patience.timeout, "limits": httpx.Limits(), "trust_env": not local}
        with self._redacting_logs(), httpx.Client(headers=headers, **options) as client:
            yield partial(self._post, client)

    @contextmanager
    def _redacting_logs(self) -> Iterator[None]:
        def hide(record: logging.LogRecord) -> bool:
            record.msg, record.args = self.redact(record.getMessage()), ()
            return True

        try:
            for name in _LIBRARY_LOGS:
                logging.getLogger(name).addFilter(hide)
            yield
        finally:
            for name in _LIBRARY_LOGS:
                logging.getLogger(name).removeFilter(hide)

    def _post(self, client: Any, body: object) -> bytes:
        from tenacity import Retrying, retry_if_exception_type, stop_after_attempt, wait_exponential

        tries, doubling = self._patience.retries + 1, wait_exponential(self._patience.backoff, _LONGEST_WAIT)

        def wait(state: Any) -> float:
            jittered = doubling(state) * random.uniform(1, 1.25)  # Requests that failed together come back apart.
            return float(min(max(jittered, state.outcome.exception().retry_after), _LONGEST_WAIT))

        transient = retry_if_exception_type(_TransientError)
        retrying = Retrying(retry=transient, stop=stop_after_attempt(tries), wait=wait, reraise=True)
        try:
            return retrying(self._try, client, json.dumps(body))
        except _TransientError as error:
            raise InputError(
                f"{self} failed {tries} times ({error}); see that it is up at that url. The same command then resumes"
            ) from None

    def _try(self, client: Any, body: str) -> bytes:
        import httpx

        deadline, data = time.monotonic() + self._patience.timeout, bytearray()
        try:
            with client.stream("POST", self._url, content=body) as reply:
                for piece in reply.iter_bytes():
                    data += piece
                    if len(data) > _LONGEST_REPLY:
                        raise InputError(f"{self} sent a reply that is too long; {self._smaller}")
                    if time.monotonic() > deadline:
                        raise _TransientError("timed out")
        except httpx.RequestError as error:
            raise _TransientError(self.redact(str(error))[:200] or type(error).__name__) from None
        if (status := reply.status_code) == 200:
            return bytes(data)
        said = f"status {status}: {self.redact(data[: 2**20].decode(errors='replace'))[:200]!r}"
        if status in (408, 429) or status >= 500:
            after = reply.headers.get("Retry-After", "")
            raise _TransientError(said, int(after) if after.isdecimal() and len(after) < 9 else 0)
        fixes = {401: f"set {self._variable} to its token", 413: self._smaller}
        fix = fixes.get(401 if status == 403 else status, "check its settings")
        refusal = RefusedError(f"{self} refused ({said}); {fix}")
        refusal.said = self.redact(data[: 2**20].decode(errors="replace")) if status in (400, 422) else ""
        raise refusal
