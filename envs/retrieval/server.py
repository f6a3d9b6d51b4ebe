"""An HTTP server that offers any retriever over Search-R1's protocol."""

import hmac
import ipaddress
import logging
import re
import socket
import threading
from collections.abc import Callable
from itertools import islice
from typing import Annotated, Any

import uvicorn
from fastapi import FastAPI, HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel, Field, ValidationError

from apex.core import InputError, Retriever
from apex.core.data import MAX_QUESTION
from apex.io import endpoint
from envs.retrieval.documents import document
from envs.retrieval.remote import TOKEN_VARIABLE

log = logging.getLogger("apex.serve")
_JSON_TOKEN = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|[\[{,]')
"""Matches a string, or a mark that opens a value. A query takes two matches."""
_TOKENS_BESIDE_QUERIES = 1000


class _SearchRequest(BaseModel):
    queries: list[str]
    topk: Annotated[int, Field(ge=1, strict=True)] | None = None
    return_scores: bool = False


def application(retriever: Retriever, max_bytes: int, max_queries: int, max_topk: int, secret: str = "") -> FastAPI:
    """Return the web app that answers `POST /retrieve`. With a `secret`, it requires that as a bearer token."""
    app, one_at_a_time = FastAPI(openapi_url=None), threading.Lock()

    def search(asked: _SearchRequest) -> list[list[Any]]:
        with one_at_a_time:
            found = retriever.search([query[:MAX_QUESTION] for query in asked.queries], asked.topk or min(3, max_topk))
        if asked.return_scores:
            return [[{"document": document(hit.passage), "score": hit.score} for hit in hits] for hits in found]
        return [[document(hit.passage) for hit in hits] for hits in found]

    @app.post("/retrieve")
    async def retrieve(request: Request) -> dict[str, Any]:
        offered = request.headers.get("authorization", "").encode()
        if secret and not hmac.compare_digest(offered, f"Bearer {secret}".encode()):
            raise HTTPException(401, "send the token as Authorization: Bearer TOKEN", {"WWW-Authenticate": "Bearer"})
        asked = _parsed(await _body(request, max_bytes), max_queries)
        if (asked.topk or 0) > max_topk:
            raise HTTPException(422, f"topk may be at most {max_topk}")
        try:
            return {"result": await run_in_threadpool(search, asked)}
        except Exception as error:
            log.warning("a search failed: %s: %s", type(error).__name__, error)
            raise HTTPException(500, "the search failed; the server's log says why") from error

    return app


def serve(retriever: Retriever, host: str, port: int, ready: Callable[[str], None], **limits: int) -> None:
    """Serve until interrupted. Port 0 takes a free port, and `ready` is called with the address."""
    app = application(retriever, secret=endpoint.secret(TOKEN_VARIABLE), **limits)
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        raise InputError(f"cannot listen on {host}:{port} ({error}); give another --host or --port") from error
    with listener:
        address, port = listener.getsockname()[:2]
        if not ipaddress.ip_address(address).is_loopback and not endpoint.secret(TOKEN_VARIABLE):
            log.warning("anyone who can reach this machine can search; set %s to ask for a token", TOKEN_VARIABLE)
        ready(f"http://{f'[{address}]' if ':' in address else address}:{port}/retrieve")
        uvicorn.Server(uvicorn.Config(app, log_level="warning", limit_concurrency=512)).run([listener])


async def _body(request: Request, max_bytes: int) -> bytes:
    body = bytearray()
    async for piece in request.stream():
        body += piece
        if len(body) > max_bytes:
            raise HTTPException(413, f"a request may be at most {max_bytes} bytes")
    return bytes(body)


def _parsed(body: bytes, max_queries: int) -> _SearchRequest:
    """Parse a request. Its values are counted first, since each costs the parser up to a thousand times its size."""
    too_many = HTTPException(413, f"send at most {max_queries} queries at once, and no other long list")
    if next(islice(_JSON_TOKEN.finditer(body), 2 * max_queries + _TOKENS_BESIDE_QUERIES, None), None):
        raise too_many
    try:
        asked = _SearchRequest.model_validate_json(body)
    except ValidationError as error:
        first = error.errors()[0]
        raise HTTPException(422, f"{'.'.join(map(str, first['loc'])) or 'the body'}: {first['msg']}") from error
    if len(asked.queries) > max_queries:
        raise too_many
    return asked
