"""Lets a training worker call objects that stay in the command's process: the rollouts' collector, and the logbook."""

import asyncio
import pickle
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from functools import partial
from typing import Any

_POLL_SECONDS = 0.2
_one_call_at_a_time = threading.Lock()


class Mailbox:
    """It passes on bytes, so its process imports nothing of what they hold."""

    def __init__(self) -> None:
        self._calls: asyncio.Queue[Any] = asyncio.Queue()
        self._results: asyncio.Queue[Any] = asyncio.Queue()

    async def call(self, *request: Any) -> Any:
        self._calls.put_nowait(request)
        return await self._results.get()

    async def first(self) -> Any:
        return await self._calls.get()

    async def answer_and_next(self, result: Any) -> Any:
        self._results.put_nowait(result)
        return await self._calls.get()


class Proxy:
    """Has the methods of the object with this name. A call returns once the object has done it."""

    def __init__(self, mailbox: Any, name: str) -> None:
        self._mailbox, self._name = mailbox, name

    def __getattr__(self, method: str) -> Callable[..., Any]:
        if method.startswith("_"):
            raise AttributeError(method)
        return partial(self._call, method)

    def _call(self, method: str, *arguments: Any) -> Any:
        import ray

        with _one_call_at_a_time:
            return pickle.loads(ray.get(self._mailbox.call.remote(self._name, method, pickle.dumps(arguments))))


class DriverProxy:
    def __init__(self, objects: Mapping[str, Any]) -> None:
        import ray

        here = {"ray.io/node-id": ray.get_runtime_context().get_node_id()}
        self._objects, self._mailbox = objects, ray.remote(num_cpus=0, label_selector=here)(Mailbox).remote()
        self.proxies = {name: Proxy(self._mailbox, name) for name in objects}

    def serve(self, until: Future[Any]) -> None:
        """Afterwards, or after an exception here, a worker's next call fails."""
        import ray

        try:
            waiting = self._mailbox.first.remote()
            while not until.done():
                if ray.wait([waiting], timeout=_POLL_SECONDS)[0]:
                    name, method, arguments = ray.get(waiting)
                    result = getattr(self._objects[name], method)(*pickle.loads(arguments))
                    waiting = self._mailbox.answer_and_next.remote(pickle.dumps(result))
        finally:
            ray.kill(self._mailbox)
