"""Where the executor and the retriever live. A worker keeps no results, so which one gets a batch does not matter."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Protocol

from apex.core import Executor, Reply, Retriever, Task
from apex.core.solving import Job, perform


class Worker:
    """Holds an executor and a retriever. Each is built on first use, in the process that uses it."""

    def __init__(self, executor: Callable[[], Executor], retriever: Callable[[], Retriever]) -> None:
        self._build_executor, self._build_retriever = executor, retriever

    @cached_property
    def _executor(self) -> Executor:
        return self._build_executor()

    @cached_property
    def _retriever(self) -> Retriever:
        return self._build_retriever()

    def run(self, job: Job, tasks: Sequence[Task]) -> list[Reply]:
        return perform(self._executor, self._retriever, job, tasks)


class Pool(Protocol):
    def map(self, job: Job, batches: Sequence[Sequence[Task]]) -> list[list[Reply]]: ...

    def close(self) -> None: ...


class InlinePool:
    """`runtime=inline`: one worker, in this process."""

    def __init__(self, executor: Callable[[], Executor], retriever: Callable[[], Retriever]) -> None:
        self._worker = Worker(executor, retriever)

    def map(self, job: Job, batches: Sequence[Sequence[Task]]) -> list[list[Reply]]:
        return [self._worker.run(job, batch) for batch in batches]

    def close(self) -> None:
        """Nothing outlives this object."""
