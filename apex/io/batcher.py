"""Gathers the requests that arrive together, so that a model answers them in one call."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from typing import Generic, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")
_MOST_PAUSES = 10


class Batcher(Generic[Item, Result]):
    """An async face of a function over lists. Items wait while it is busy, and then go in as one list."""

    def __init__(
        self, function: Callable[[Sequence[Item]], Sequence[Result]], thread: Executor, pause: float = 0.0
    ) -> None:
        """A batch starts once no item has come for `pause` seconds, so that clients who were just answered join it."""
        self._function = function
        self._thread = thread
        self._pause = pause
        self._waiting: list[tuple[Item, asyncio.Future[Result]]] = []
        self._working: asyncio.Task[None] | None = None

    async def __call__(self, item: Item) -> Result:
        """Return the function's result for one item, or raise the error that this item causes."""
        future: asyncio.Future[Result] = asyncio.get_running_loop().create_future()
        self._waiting.append((item, future))
        if not self._working or self._working.done():
            self._working = asyncio.create_task(self._work())
        return await asyncio.shield(future)

    async def _work(self) -> None:
        while self._waiting:
            for _ in range(_MOST_PAUSES):
                count = len(self._waiting)
                await asyncio.sleep(self._pause)
                if len(self._waiting) == count:
                    break
            batch = self._waiting
            self._waiting = []
            await self._answer(batch)

    async def _answer(self, batch: Sequence[tuple[Item, asyncio.Future[Result]]]) -> None:
        """Settle a batch's futures. If it fails, its halves are tried apart, so that one item fails no other."""
        try:
            results = await asyncio.wrap_future(self._thread.submit(self._function, [item for item, _ in batch]))
            pairs = list(zip(batch, results, strict=True))
        except Exception as error:
            if len(batch) == 1:
                batch[0][1].set_exception(error)
                return
            pairs = None
        if pairs is None:  # This is outside the handler, whose traceback may hold a failed batch's memory.
            await self._answer(batch[: len(batch) // 2])
            await self._answer(batch[len(batch) // 2 :])
        for (_, future), result in pairs or ():
            future.set_result(result)
