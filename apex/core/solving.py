"""The order in which an executor tries a step."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from apex.core.episode import Reply, Task

Attempt = Callable[[Sequence[Task]], list[Reply]]


def solve(tasks: Sequence[Task], recall: Attempt, search: Attempt) -> list[Reply]:
    """Answer from what is known where that suffices, and search for the rest. A failed recall is paid for too."""
    replies = [Reply(None)] * len(tasks)
    informed = [i for i, task in enumerate(tasks) if task.known and task.passages is None]
    for i, reply in zip(informed, recall([replace(tasks[i], question="") for i in informed]), strict=True):
        replies[i] = reply
    unanswered = [i for i, reply in enumerate(replies) if reply.answer is None]
    for i, reply in zip(unanswered, search([tasks[i] for i in unanswered]), strict=True):
        replies[i] = replace(reply, cost=replies[i].cost + reply.cost)
    return replies
