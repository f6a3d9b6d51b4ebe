"""Letting a training worker call objects that stay in the driver, such as the collector and the metrics logger."""

import asyncio
import threading
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import Future
from functools import partial
from typing import Any

_POLL_SECONDS = 0.2
_one_call_at_a_time = threading.Lock()


class Mailbox:
    """A Ray actor that passes calls to the driver and results back, as references, so that it imports nothing."""

    def __init__(self) -> None:
        self._calls: asyncio.Queue[Any] = asyncio.Queue()
        self._results: asyncio.Queue[Any] = asyncio.Queue()

    async def call(self, *request: Any) -> Any:
        """Hand a worker's call to the driver, and return its result."""
        self._calls.put_nowait(request)
        return await self._results.get()

    async def first(self) -> Any:
        """Wait for the first call, and return it."""
        return await self._calls.get()

    async def answer_and_next(self, result: Any) -> Any:
        """Hand back the result of the current call, and return the next call."""
        self._results.put_nowait(result)
        return await self._calls.get()


class Proxy:
    """A worker's stand-in for a named object in the driver. A call returns once that object has done it."""

    def __init__(self, mailbox: Any, name: str, members: Collection[str]) -> None:
        self._mailbox, self._name, self._members = mailbox, name, members

    def __getattr__(self, method: str) -> Callable[..., Any]:
        if method.startswith("_") or method not in self._members:
            raise AttributeError(method)
        return partial(self._call, method)

    def _call(self, method: str, *arguments: Any) -> Any:
        import ray

        with _one_call_at_a_time:
            (result,) = ray.get(self._mailbox.call.remote(self._name, method, [ray.put(arguments)]))
            return ray.get(result)


class DriverProxy:
    """The driver's side, which makes a `Proxy` for each object and carries out the calls to them."""

    def __init__(self, objects: Mapping[str, Any]) -> None:
        import ray

        here = {"ray.io/node-id": ray.get_runtime_context().get_node_id()}
        self._objects, self._mailbox = objects, ray.remote(num_cpus=0, label_selector=here)(Mailbox).remote()
        self.proxies = {name: Proxy(self._mailbox, name, dir(own)) for name, own in objects.items()}

    def serve(self, until: Future[Any]) -> None:
        """Carry out calls until the future is done. Afterwards, or after an exception, a worker's call fails."""
        import ray

        try:
            waiting = self._mailbox.first.remote()
            while not until.done():
                if ray.wait([waiting], timeout=_POLL_SECONDS)[0]:
                    name, method, (arguments,) = ray.get(waiting)
                    result = getattr(self._objects[name], method)(*ray.get(arguments))
                    waiting = self._mailbox.answer_and_next.remote([ray.put(result)])
        finally:
            ray.kill(self._mailbox)
