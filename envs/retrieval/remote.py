"""The client for a retrieval server."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from apex.core import Corpus, Hit, InputError
from apex.core.data import MAX_QUESTION
from apex.io.endpoint import TOKEN_VARIABLE, Endpoint, RetryPolicy
from envs.retrieval.documents import as_passage


class Http:
    """A `Retriever` that asks a server in Search-R1's protocol. `RetryPolicy` explains the timeout and the retries."""

    own_passages = True

    def __init__(
        self,
        url: str,
        timeout: PositiveFloat = 60,
        retries: NonNegativeInt = 4,
        backoff: NonNegativeFloat = 1,
        batch_size: PositiveInt = 64,
    ) -> None:
        patience, fix = RetryPolicy(timeout, retries, backoff), "lower retriever.batch_size"
        self._server = Endpoint("retriever", url, "/retrieve", TOKEN_VARIABLE, patience, fix)
        self._batch_size = batch_size
        self._corpus: Corpus | None = None

    def check(self) -> None:
        """Send one query, to see that the server answers."""
        self.search(["capital"], 1)

    def build(self, corpus: Corpus, folder: Path) -> None:
        """Do nothing, since the server has the index."""

    def open(self, corpus: Corpus, folder: Path) -> None:
        self._corpus = corpus

    def search(self, queries: Sequence[str], k: int) -> list[list[Hit]]:
        asked = [query for query in dict.fromkeys(queries) if query.strip() and k > 0]
        hits: dict[str, list[Hit]] = {}
        with self._server.connected() as post:
            for start in range(0, len(asked), self._batch_size):
                batch = asked[start : start + self._batch_size]
                body = {"queries": [query[:MAX_QUESTION] for query in batch], "topk": k, "return_scores": True}
                hits.update(zip(batch, self._hits(post(body), len(batch)), strict=True))
        return [hits.get(query, [])[:k] for query in queries]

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
            reason = self._server.redact(str(error))[:120]
            raise InputError(
                f"{self._server} did not reply in Search-R1's protocol ({reason}); check retriever.url"
            ) from None

    def _hit(self, item: dict[str, Any], rank: int) -> Hit:
        return Hit(as_passage(item.get("document", item), "a document", self._corpus), float(item.get("score", -rank)))
