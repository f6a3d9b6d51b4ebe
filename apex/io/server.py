"""The HTTP server that every route shares: its token, its limits on a request, and its socket."""

import hmac
import ipaddress
import logging
import re
import socket
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from itertools import islice
from typing import Any, TypeVar

import uvicorn
from fastapi import Depends, FastAPI, HTTPException, Request
from fastapi.security import HTTPBearer
from pydantic import BaseModel, ValidationError

from apex.core import InputError
from apex.core.terminal import one_line

log = logging.getLogger("apex.serve")
Body = TypeVar("Body", bound=BaseModel)
_JSON_TOKEN = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|[\[{,]')
"""Matches a string, or a mark that opens a value. An item of a list of texts takes two matches."""
_TOKENS_BESIDE_LISTS = 1000


@dataclass(frozen=True)
class Limits:
    """The most that one request may ask for."""

    max_bytes: int
    max_queries: int
    """The items in any one list."""
    max_topk: int


class Server:
    """A web app whose routes take JSON by POST. With a `token`, they require it as a bearer token."""

    def __init__(self, limits: Limits, token: str = "", version: str = "0") -> None:
        self.limits = limits
        self.app = FastAPI(title="APEX-Searcher", version=version, redoc_url=None)
        self.paths: list[str] = []
        self._token = token

    def route(self, path: str, body: type[Body], reply: Any, answer: Callable[[Body], Awaitable[Any]]) -> None:
        """Add a route, whose request and reply have these types. Its OpenAPI entry has the docstring of `body`."""
        schema = body.model_json_schema()
        lists = sum(field.get("type") == "array" for field in schema["properties"].values())

        async def endpoint(request: Request) -> Any:
            offered = request.headers.get("authorization", "").encode()
            if self._token and not hmac.compare_digest(offered, f"Bearer {self._token}".encode()):
                challenge = {"WWW-Authenticate": "Bearer"}
                raise HTTPException(401, "send the token as Authorization: Bearer TOKEN", challenge)
            asked = self._parsed(await self._body(request), body, lists)
            try:
                return await answer(asked)
            except HTTPException:
                raise
            except Exception as error:
                log.warning("%s failed: %s: %s", path, type(error).__name__, one_line(str(error)))
                raise HTTPException(500, "the request failed; the server's log says why") from error

        self.paths.append(path)
        self.app.post(
            path,
            name=path.strip("/"),
            description=body.__doc__,
            response_model=reply,
            dependencies=[Depends(HTTPBearer(auto_error=False))] if self._token else [],
            openapi_extra={"requestBody": {"required": True, "content": {"application/json": {"schema": schema}}}},
        )(endpoint)

    def run(self, host: str, port: int, ready: Callable[[str], None]) -> None:
        """Serve until interrupted. Port 0 takes a free port, and `ready` is called with the server's address."""
        try:
            listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
        except (OSError, OverflowError) as error:
            raise InputError(f"cannot listen on {host}:{port} ({error}); give another --host or --port") from error
        with listener:
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Or a kept connection waits 40 ms a reply.
            address, port = listener.getsockname()[:2]
            if not ipaddress.ip_address(address).is_loopback and not self._token:
                log.warning("anyone who can reach this machine can use it; set APEX_RETRIEVER_TOKEN to ask for a token")
            ready(f"http://{f'[{address}]' if ':' in address else address}:{port}")
            uvicorn.Server(uvicorn.Config(self.app, log_level="warning", limit_concurrency=512)).run([listener])

    async def _body(self, request: Request) -> bytes:
        body = bytearray()
        async for piece in request.stream():
            body += piece
            if len(body) > self.limits.max_bytes:
                raise HTTPException(413, f"a request may be at most {self.limits.max_bytes} bytes")
        return bytes(body)

    def _parsed(self, text: bytes, body: type[Body], lists: int) -> Body:
        """Parse a request. Its values are counted first, since each costs the parser up to 1,000 times its size."""
        most = self.limits.max_queries
        too_many = HTTPException(413, f"send at most {most} queries or replies at once, and no other long list")
        if next(islice(_JSON_TOKEN.finditer(text), 2 * lists * most + _TOKENS_BESIDE_LISTS, None), None):
            raise too_many
        try:
            asked = body.model_validate_json(text)
        except ValidationError as error:
            first = error.errors()[0]
            raise HTTPException(422, f"{'.'.join(map(str, first['loc'])) or 'the body'}: {first['msg']}") from error
        if any(isinstance(value, list) and len(value) > most for value in vars(asked).values()):
            raise too_many
        return asked
