"""The search environment, which is turn-based and batched, and caches the steps that it has executed."""

from collections.abc import Iterable, Sequence
from dataclasses import astuple
from itertools import chain, groupby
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
        """Run the tasks that are not cached. A search that used only its text serves every task with that text."""
        keys = {task: (_key(job, task, job != "search"), _key(job, task, True)) for task in tasks}
        known = {
            task: self._memo.get(general) or self._memo.get(specific) for task, (general, specific) in keys.items()
        }
        batches = self._batches({keys[task][1]: task for task, reply in known.items() if not reply}.values())
        results = chain(*self._pool.map(job, batches)) if batches else ()
        fresh = dict(zip(chain(*batches), results, strict=True))
        self._memo.update((keys[task][reply.used_context], reply) for task, reply in fresh.items())
        by_key = {keys[task][1]: reply for task, reply in fresh.items()}
        return [known[task] or by_key[keys[task][1]] for task in tasks]

    def _batches(self, tasks: Iterable[Task]) -> list[Sequence[Task]]:
        """Deal the tasks out to all the pool's workers, and cut each one's share into batches.

        Tasks with one text stay together, since the executor searches and reads for them only once.
        """
        workers, size = getattr(self._pool, "size", 1), self._batch_size
        ordered = sorted(tasks, key=lambda task: (len(task.text), task.text))
        alike = [list(group) for _, group in groupby(ordered, key=lambda task: task.text)]
        shares = [list(chain(*alike[first::workers])) for first in range(workers)]
        cuts = (share[start : start + size] for start in range(0, max(map(len, shares)), size) for share in shares)
        return list(filter(None, cuts))


def _key(job: Job, task: Task, with_context: bool) -> str:
    context = [task.question, [(fact.question, fact.answer) for fact in task.known]] if with_context else None
    options = task.options.key | ({"whole": True} if job == "search" and task.is_whole else {})
    return digest([job, task.text, task.passages, [passage.id for passage in task.evidence], options, context])
