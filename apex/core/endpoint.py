"""Posting JSON to a server, with a timeout and bounded retries. httpx is imported only once one is used."""

import json
import os
import random
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from apex.core.errors import InputError, require

_LONGEST_REPLY = 256 * 2**20
_LONGEST_WAIT = 60.0


@dataclass(frozen=True)
class Patience:
    timeout: float
    """Seconds for each try."""
    retries: int
    backoff: float
    """Seconds before the first retry. The wait then doubles, and is longer if the server asks for that."""


class _Passing(Exception):
    """A failure that may not come again."""


def secret(variable: str) -> str:
    """A key is never config, so that it stays out of run folders."""
    found = os.environ.get(variable, "").strip()
    require(found.isascii() and found.isprintable(), f"{variable} must be printable ASCII; choose another token")
    return found


class Endpoint:
    def __init__(self, name: str, url: str, path: str, variable: str, patience: Patience, smaller: str) -> None:
        """`path` is for a `url` that has none. `variable` holds the key. `smaller` says how to ask for less."""
        import httpx

        form = f"http://HOST:PORT{path}"
        try:
            address = httpx.URL(url)
        except httpx.InvalidURL as error:
            raise InputError(f"url is not valid ({error}); write it as {form}") from error
        require(address.scheme in ("http", "https") and address.host, f"write url as {form}")
        require(not address.userinfo, f"url holds a password, which the run would store; set {variable} instead")
        self._url = address.copy_with(path=path) if address.path == "/" else address
        self._name, self._variable, self._patience, self._smaller = name, variable, patience, smaller

    def __str__(self) -> str:
        return f"the {self._name} at {self._url}"

    @contextmanager
    def connected(self) -> Iterator[Callable[[object], bytes]]:
        """Gives a function that posts, which several threads may call."""
        import httpx

        key = secret(self._variable)
        headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {key}"} if key else {})
        local = self._url.host in ("localhost", "127.0.0.1", "::1")  # No proxy can reach it.
        options: dict[str, Any] = {"timeout": self._patience.timeout, "limits": httpx.Limits(), "trust_env": not local}
        with httpx.Client(headers=headers, **options) as client:
            yield partial(self._post, client)

    def _post(self, client: Any, body: object) -> bytes:
        import httpx

        patience, wait = self._patience, 0.0
        for tried in range(patience.retries + 1):
            time.sleep(min(wait, _LONGEST_WAIT))
            try:
                return self._try(client, json.dumps(body))
            except (httpx.RequestError, _Passing) as error:
                reason, asked = error.args if isinstance(error, _Passing) else (str(error) or type(error).__name__, 0)
                # Requests that failed together should not all come back together.
                wait = max(asked, patience.backoff * 2 ** min(tried, 20) * random.uniform(1, 1.25))
        raise InputError(
            f"{self} failed {patience.retries + 1} times ({reason}); see that it is up at that url. The same command "
            "then resumes"
        )

    def _try(self, client: Any, body: str) -> bytes:
        deadline, data = time.monotonic() + self._patience.timeout, bytearray()
        with client.stream("POST", self._url, content=body) as reply:
            for piece in reply.iter_bytes():
                data += piece
                require(len(data) <= _LONGEST_REPLY, f"{self._url}: its reply is too long; {self._smaller}")
                if time.monotonic() > deadline:
                    raise _Passing("timed out", 0)
        if (status := reply.status_code) == 200:
            return bytes(data)
        text, key = data[:4096].decode(errors="replace"), secret(self._variable)
        said = f"status {status}: {(text.replace(key, '***') if key else text)[:200]!r}"
        if status in (408, 429) or status >= 500:
            after = reply.headers.get("Retry-After", "")
            raise _Passing(said, int(after) if after.isdecimal() and len(after) < 9 else 0)
        mends = {401: f"set {self._variable} to its token", 413: self._smaller}
        raise InputError(
            f"{self} refused ({said}); {mends.get(401 if status == 403 else status, 'check its settings')}"
        )
