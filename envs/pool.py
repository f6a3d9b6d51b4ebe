"""Workers that hold the executor and the retriever. They cache no results, so any of them can take any batch."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, Protocol, cast

from apex.core import Executor, Retriever
from apex.core.protocols import let_sleep
from apex.core.solving import Call, Job, perform


class Worker:
    """A holder of an executor and a retriever, which builds each on first use, in the process that uses it."""

    def __init__(self, executor: Callable[[], Executor], retriever: Callable[[], Retriever]) -> None:
        self._build_executor, self._build_retriever = executor, retriever

    @cached_property
    def _executor(self) -> Executor:
        return self._build_executor()

    @cached_property
    def _retriever(self) -> Retriever:
        return self._build_retriever()

    def run(self, job: Job | Call, tasks: Sequence[Any]) -> list[Any]:
        """Perform one job on a batch of tasks. The tasks of a `Call` are rows of its method's lists."""
        if isinstance(job, Call):
            part = cast(Any, self._executor).model if job.part == "executor" else self._retriever
            return list(getattr(part, job.method)(*map(list, zip(*tasks, strict=True)), *job.options))
        return perform(self._executor, self._retriever, job, tasks)

    def sleep(self) -> None:
        """Let the executor free its GPU, if it has been built."""
        let_sleep(vars(self).get("_executor"))


class Pool(Protocol):
    """A set of workers that run the executor's jobs. It may also have `size`, `busy_seconds` and `sleep()`."""

    def map(self, job: Job | Call, batches: Sequence[Sequence[Any]]) -> list[list[Any]]:
        """Perform the job on each batch, and return the replies in the same order."""

    def close(self) -> None:
        """Stop the workers."""


class InlinePool(Worker):
    """The pool for `runtime=inline`, which is one worker in this process."""

    def map(self, job: Job | Call, batches: Sequence[Sequence[Any]]) -> list[list[Any]]:
        return [self.run(job, batch) for batch in batches]

    def close(self) -> None:
        """Do nothing, since there is no process to stop."""
