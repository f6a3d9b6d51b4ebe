"""The search environment, which is turn-based and batched, and caches the steps that it has executed."""

from collections.abc import Sequence
from dataclasses import astuple
from itertools import chain
from typing import Any

from pydantic import NonNegativeInt, PositiveInt

from apex.core import Action, Cost, Reply, State, Task
from apex.core.batch_cache import BatchCache
from apex.core.episode import rounds_from
from apex.core.errors import require
from apex.core.hashing import digest
from apex.core.solving import Job, transition
from envs.pool import Pool


class SearchEnvironment:
    """An `Environment` that runs steps on a pool of workers.

    Its cache lasts only as long as that pool, so a result never outlasts the weights and index behind it.
    """

    def __init__(self, pool: Pool, batch_size: PositiveInt | None = None, remember: NonNegativeInt = 50_000) -> None:
        """A pool's worker gets at most `batch_size` steps at once. None is what suits a CPU."""
        batch_size = 128 if batch_size is None else batch_size
        require(batch_size > 0 and remember >= 0, "batch_size must be above 0, and remember 0 or more")
        self._pool, self._batch_size = pool, batch_size
        self._memo: BatchCache[str, Reply] = BatchCache(remember)

    def step(self, states: Sequence[State], actions: Sequence[Action]) -> list[State]:
        return transition(states, actions, self._run)

    def snapshot(self) -> Any:
        return [[key, astuple(reply)] for key, reply in self._memo.by_recency()]

    def restore(self, snapshot: Any) -> None:
        for key, (answer, rounds, cost, used_context, *_) in snapshot or ():
            self._memo[key] = Reply(answer, rounds_from(rounds), Cost(*cost), used_context)

    def _run(self, job: Job, tasks: Sequence[Task]) -> list[Reply]:
        """Run the tasks that are not cached.

        A search that used only its text serves every task with that text, so one task of each text goes first.
        """
        replies: dict[Task, Reply] = {}
        keys = {task: (_key(job, task, job != "search"), _key(job, task, True)) for task in tasks}
        tried: set[str] = set()
        while keys:
            waiting: dict[str, Task] = {}
            for task, (general, specific) in keys.items():
                if reply := self._memo.get(general) or self._memo.get(specific):
                    replies[task] = reply
                else:
                    waiting.setdefault(specific if general in tried else general, task)
            tried.update(waiting)
            fresh = sorted(waiting.values(), key=lambda task: len(task.text) + sum(len(f.question) for f in task.known))
            batches = self._batches(fresh)
            results = [reply for batch in self._pool.map(job, batches) for reply in batch] if batches else []
            replies.update(zip(chain(*batches), results, strict=True))
            self._memo.update((keys[task][replies[task].used_context], replies[task]) for task in fresh)
            keys = {task: pair for task, pair in keys.items() if task not in replies}
        return [replies[task] for task in tasks]

    def _batches(self, tasks: Sequence[Task]) -> list[Sequence[Task]]:
        """Deal the tasks out to all the pool's workers, and cut each one's share into batches."""
        workers, size = getattr(self._pool, "size", 1), self._batch_size
        shares = [tasks[first::workers] for first in range(workers)]
        cuts = (share[start : start + size] for start in range(0, len(shares[0]), size) for share in shares)
        return list(filter(None, cuts))


def _key(job: Job, task: Task, with_context: bool) -> str:
    context = [task.question, [(fact.question, fact.answer) for fact in task.known]] if with_context else None
    options = task.options.key | ({"whole": True} if job == "search" and task.is_whole else {})
    return digest([job, task.text, task.passages, [passage.id for passage in task.evidence], options, context])
