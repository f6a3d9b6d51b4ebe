"""The search environment: turn-based, batched, and with a memory for steps already executed."""

from collections.abc import Sequence
from dataclasses import astuple, replace
from functools import partial
from typing import Any

from pydantic import NonNegativeInt, PositiveInt

from apex.core import Action, Ask, Cost, Fact, Finish, Passage, Reply, Round, State, StepResult, Task
from apex.core.errors import require
from apex.core.hashing import digest
from apex.core.memo import Memo
from apex.core.plan import references
from apex.core.solving import solve
from envs.pool import Job, Pool


class SearchEnvironment:
    """Its memory lives and dies with its pool, so a result never outlasts the weights and index behind it."""

    def __init__(self, pool: Pool, batch_size: PositiveInt = 64, remember: NonNegativeInt = 50_000) -> None:
        """Batches are cut here and not in the pool, so results do not depend on the number of workers."""
        require(batch_size > 0 and remember >= 0, "batch_size must be above 0, and remember 0 or more")
        self._pool, self._batch_size = pool, batch_size
        self._memo: Memo[str, Reply] = Memo(remember)

    def step(self, states: Sequence[State], actions: Sequence[Action]) -> list[State]:
        if any(state.done for state in states):
            raise ValueError("a finished state takes no more actions")
        pairs = list(enumerate(zip(states, actions, strict=True)))
        result = list(states)

        asks = [(i, ask) for i, (_, action) in pairs if not isinstance(action, Finish) for ask in action]
        tasks = [_task(states[i], ask) for i, ask in asks]
        replies = solve(tasks, partial(self._run, "recall"), partial(self._run, "search"))
        for (i, ask), task, reply in zip(asks, tasks, replies, strict=True):
            step = StepResult(ask.number, task.text, reply.answer or "", reply.rounds, failed=reply.answer is None)
            result[i] = result[i].with_step(step, reply.cost)

        endings = {i: Reply(action.answer) for i, (_, action) in pairs if isinstance(action, Finish)}
        open_ = [i for i, reply in endings.items() if reply.answer is None]
        tasks = [Task(states[i].question, states[i].question, states[i].facts) for i in open_]
        endings.update(zip(open_, self._run("compose", tasks), strict=True))
        for i, reply in endings.items():
            result[i] = replace(states[i], answer=reply.answer or "", cost=states[i].cost + reply.cost)
        return result

    def snapshot(self) -> Any:
        return [[key, astuple(reply)] for key, reply in self._memo.items()]

    def restore(self, snapshot: Any) -> None:
        for key, (answer, rounds, cost, used_context) in snapshot or ():
            searched = tuple(Round(query, tuple(Passage(*p) for p in passages)) for query, passages in rounds)
            self._memo.update([(key, Reply(answer, searched, Cost(*cost), used_context))])

    def _run(self, job: Job, tasks: Sequence[Task]) -> list[Reply]:
        """A search that used only its text serves every task with that text, so one of each text goes first."""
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
            batches = [fresh[start : start + self._batch_size] for start in range(0, len(fresh), self._batch_size)]
            results = [reply for batch in self._pool.map(job, batches) for reply in batch] if batches else []
            replies.update(zip(fresh, results, strict=True))
            self._memo.update((keys[task][replies[task].used_context], replies[task]) for task in fresh)
            keys = {task: pair for task, pair in keys.items() if task not in replies}
        return [replies[task] for task in tasks]


def _key(job: Job, task: Task, with_context: bool) -> str:
    context = [task.question, [(fact.question, fact.answer) for fact in task.known]] if with_context else None
    return digest(
        [job, task.text, task.passages, [passage.id for passage in task.evidence], astuple(task.manner), context]
    )


def _task(state: State, ask: Ask) -> Task:
    earlier = {step.number: step for step in state.steps if step.number < ask.number}
    used = [earlier[number] for number in sorted(set(references(ask.text))) if number in earlier]
    known = tuple(Fact(step.text, step.answer) for step in used)
    return Task(state.text_of(ask), state.question, known, ask.passages, ask.evidence, ask.manner)
