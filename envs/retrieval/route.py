"""The route `/retrieve`, which offers any retriever over Search-R1's protocol."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, Any

from fastapi import HTTPException
from pydantic import BaseModel, Field

from apex.core import Retriever
from apex.core.data import MAX_QUESTION
from apex.io.server import Server
from envs.retrieval.documents import document


class SearchRequest(BaseModel):
    """Search the corpus, as Search-R1's retriever does. `result` has a list of documents for each query."""

    queries: list[str]
    topk: Annotated[int, Field(ge=1, strict=True)] | None = None
    return_scores: bool = False


def add_retrieve(server: Server, retriever: Retriever) -> None:
    """Add `POST /retrieve` to a server."""
    max_topk, thread = server.limits.max_topk, ThreadPoolExecutor(1)

    def search(asked: SearchRequest) -> list[list[Any]]:
        found = retriever.search([query[:MAX_QUESTION] for query in asked.queries], asked.topk or min(3, max_topk))
        if asked.return_scores:
            return [[{"document": document(hit.passage), "score": hit.score} for hit in hits] for hits in found]
        return [[document(hit.passage) for hit in hits] for hits in found]

    async def retrieve(asked: SearchRequest) -> dict[str, Any]:
        if (asked.topk or 0) > max_topk:
            raise HTTPException(422, f"topk may be at most {max_topk}")
        return {"result": await asyncio.wrap_future(thread.submit(search, asked))}

    server.route("/retrieve", SearchRequest, dict[str, Any], retrieve)
