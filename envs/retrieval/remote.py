"""A server that speaks Search-R1's protocol, as a retriever."""

import json
import os
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import httpx
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from apex.core import Corpus, Hit, InputError
from apex.core.errors import require
from envs.retrieval.documents import as_passage

TOKEN_VARIABLE = "APEX_RETRIEVER_TOKEN"
"""The token is never config, so that it stays out of run folders."""
LONGEST_QUERY = 2000
_LONGEST_REPLY = 256 * 2**20
_LONGEST_WAIT = 30.0


class _Passing(Exception):
    """A failure that may not come again."""


def token() -> str:
    found = os.environ.get(TOKEN_VARIABLE, "").strip()
    require(found.isascii() and found.isprintable(), f"{TOKEN_VARIABLE} must be printable ASCII; choose another token")
    return found


class Http:
    own_passages = True

    def __init__(
        self,
        url: str,
        timeout: PositiveFloat = 60,
        retries: NonNegativeInt = 4,
        backoff: NonNegativeFloat = 1,
        batch_size: PositiveInt = 64,
    ) -> None:
        """`timeout` is in seconds, for each try. The wait between tries starts at `backoff` seconds, and doubles."""
        try:
            address = httpx.URL(url)
        except httpx.InvalidURL as error:
            raise InputError(f"url is not valid ({error}); write it as http://HOST:PORT/retrieve") from error
        require(address.scheme in ("http", "https") and address.host, "write url as http://HOST:PORT/retrieve")
        require(not address.userinfo, f"url holds a password, which the run would store; set {TOKEN_VARIABLE} instead")
        self._url = address.copy_with(path="/retrieve") if address.path == "/" else address
        self._timeout, self._retries, self._backoff, self._batch_size = timeout, retries, backoff, batch_size
        self._corpus: Corpus | None = None

    def check(self) -> None:
        self.search(["capital"], 1)

    def build(self, corpus: Corpus, folder: Path) -> None:
        """The server has the index."""

    def open(self, corpus: Corpus, folder: Path) -> None:
        self._corpus = corpus

    def search(self, queries: Sequence[str], k: int) -> list[list[Hit]]:
        asked = [query for query in dict.fromkeys(queries) if query.strip() and k > 0]
        hits: dict[str, list[Hit]] = {}
        headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {token()}"} if token() else {})
        local = self._url.host in ("localhost", "127.0.0.1", "::1")  # No proxy can reach it.
        with httpx.Client(headers=headers, timeout=self._timeout, trust_env=not local) as client:
            for start in range(0, len(asked), self._batch_size):
                batch = asked[start : start + self._batch_size]
                body = {"queries": [query[:LONGEST_QUERY] for query in batch], "topk": k, "return_scores": True}
                hits.update(zip(batch, self._hits(self._post(client, json.dumps(body)), len(batch)), strict=True))
        return [hits.get(query, [])[:k] for query in queries]

    def _post(self, client: httpx.Client, body: str) -> bytes:
        for tried in range(self._retries + 1):
            time.sleep(min(self._backoff * 2 ** min(tried - 1, 20), _LONGEST_WAIT) if tried else 0)
            try:
                return self._try(client, body)
            except (httpx.RequestError, _Passing) as error:
                reason = str(error) or type(error).__name__
        raise InputError(
            f"the retriever at {self._url} failed {self._retries + 1} times ({reason}); see that it is up, or mend "
            "retriever.url. A run resumes from its last checkpoint"
        )

    def _try(self, client: httpx.Client, body: str) -> bytes:
        deadline, data = time.monotonic() + self._timeout, bytearray()
        with client.stream("POST", self._url, content=body) as reply:
            for piece in reply.iter_bytes():
                data += piece
                require(len(data) <= _LONGEST_REPLY, f"{self._url}: its reply is too long; lower retriever.batch_size")
                if time.monotonic() > deadline:
                    raise _Passing("timed out")
        said = f"status {reply.status_code}: {data[:160].decode(errors='replace')!r}"
        if reply.status_code in (408, 429) or reply.status_code >= 500:
            raise _Passing(said)
        mend = f"set {TOKEN_VARIABLE} to its token" if reply.status_code in (401, 403) else "check retriever.url"
        mend = "lower retriever.batch_size" if reply.status_code == 413 else mend
        require(reply.status_code == 200, f"the retriever at {self._url} refused ({said}); {mend}")
        return bytes(data)

    def _hits(self, reply: bytes, count: int) -> list[list[Hit]]:
        try:
            found = json.loads(reply)
            if found.get("error"):
                raise ValueError(f"it says {found['error']!r}")
            rows = found["result"]
            if len(rows) != count or not all(isinstance(row, list) for row in rows):
                raise ValueError(f"{len(rows)} results for {count} queries")
            return [[self._hit(item, rank) for rank, item in enumerate(row)] for row in rows]
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
            raise InputError(
                f"the retriever at {self._url} did not reply in Search-R1's protocol ({str(error)[:120]}); check "
                "retriever.url"
            ) from error

    def _hit(self, item: dict[str, Any], rank: int) -> Hit:
        return Hit(as_passage(item.get("document", item), "a document", self._corpus), float(item.get("score", -rank)))
