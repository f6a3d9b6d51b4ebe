"""The environment's transition function, and the order in which an executor tries to answer a step."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

from apex.core.episode import Action, Ask, Fact, Finish, Reply, State, StepResult, Task
from apex.core.evidence import source_of
from apex.core.plan import references
from apex.core.protocols import Executor, Retriever

Job = Literal["recall", "search", "compose"]
Attempt = Callable[[Sequence[Task]], list[Reply]]


@dataclass(frozen=True)
class Call:
    """A job that calls one batch method of a worker's retriever, or of its executor's model, for a reward term."""

    part: Literal["executor", "retriever"]
    method: str
    options: tuple[Any, ...] = ()
    """The arguments that follow the method's lists."""


def perform(executor: Executor, retriever: Retriever, job: Job, tasks: Sequence[Task]) -> list[Reply]:
    """Call the executor's method that `job` names."""
    if job == "recall":
        return executor.recall(tasks)
    return (executor.search if job == "search" else executor.compose)(tasks, retriever)


class DirectEnvironment:
    """An `Environment` that runs the executor in this process and remembers nothing, so equal steps may end apart."""

    def __init__(self, executor: Executor, retriever: Retriever) -> None:
        self._run = partial(perform, executor, retriever)

    def step(self, states: Sequence[State], actions: Sequence[Action]) -> list[State]:
        return transition(states, actions, self._run)

    def snapshot(self) -> None:
        """Return None, since it remembers nothing."""

    def restore(self, snapshot: object) -> None:
        """Do nothing, since it remembers nothing."""


def transition(
    states: Sequence[State], actions: Sequence[Action], run: Callable[[Job, Sequence[Task]], list[Reply]]
) -> list[State]:
    """Do the work of `Environment.step`, given a function `run` that performs the executor's jobs."""
    if any(state.done for state in states):
        raise ValueError("a finished state takes no more actions")
    pairs = list(enumerate(zip(states, actions, strict=True)))
    result = list(states)

    asks = [(i, ask) for i, (_, action) in pairs if not isinstance(action, Finish) for ask in action]
    tasks = [task_of(states[i], ask) for i, ask in asks]
    replies = solve(tasks, partial(run, "recall"), partial(run, "search"))
    for (i, ask), task, reply in zip(asks, tasks, replies, strict=True):
        step = StepResult(ask.number, task.text, reply.answer or "", reply.rounds, failed=reply.answer is None)
        result[i] = _after(result[i].with_step(step, reply.cost), reply)

    endings = {i: Reply(action.answer) for i, (_, action) in pairs if isinstance(action, Finish)}
    open_ = [i for i, reply in endings.items() if reply.answer is None]
    endings.update(zip(open_, run("compose", [final_task(states[i]) for i in open_]), strict=True))
    for i, reply in endings.items():
        own = tuple(passage for round_ in reply.rounds for passage in round_.passages)
        ended = replace(states[i], answer=reply.answer or "", cost=states[i].cost + reply.cost, own_passages=own)
        result[i] = _after(ended, reply)
    return result


def final_task(state: State) -> Task:
    """Return the task of composing the final answer. A failed step has no fact in it, but its passage counts."""
    return Task(state.question, state.question, state.facts, evidence=tuple(filter(None, map(source_of, state.steps))))


def solve(tasks: Sequence[Task], recall: Attempt, search: Attempt) -> list[Reply]:
    """Answer from known facts where they suffice, and search for the rest. A failed recall counts in the cost."""
    replies = [Reply(None)] * len(tasks)
    informed = [i for i, task in enumerate(tasks) if task.known and task.passages is None]
    for i, reply in zip(informed, recall([replace(tasks[i], question="") for i in informed]), strict=True):
        replies[i] = reply
    unanswered = [i for i, reply in enumerate(replies) if reply.answer is None]
    for i, reply in zip(unanswered, search([tasks[i] for i in unanswered]), strict=True):
        replies[i] = replace(reply, cost=replies[i].cost + reply.cost, turns=replies[i].turns + reply.turns)
    return replies


def _after(state: State, reply: Reply) -> State:
    return replace(state, turns=state.turns + reply.turns)


def task_of(state: State, ask: Ask) -> Task:
    """Return the step as the executor receives it, with the facts that it refers to."""
    earlier = {step.number: step for step in state.steps if step.number < ask.number}
    used = [earlier[number] for number in sorted(set(references(ask.text))) if number in earlier]
    known = tuple(Fact(step.text, step.answer) for step in used)
    return Task(state.text_of(ask), state.question, known, ask.passages, ask.evidence, ask.options)
