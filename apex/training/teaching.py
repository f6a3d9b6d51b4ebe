"""The executor's training data from a teacher: it runs the executor's own loop, and its right answers are kept."""

from collections.abc import Sequence
from dataclasses import dataclass

from apex.agents import ExecutorSettings, SearchExecutor
from apex.core import Completion, Engine, Example, Retriever, Sampling, Task, Vocabulary, strict_match
from apex.core.solving import solve
from apex.training.sft import Demonstration
from apex.training.trajectories import gold_facts


@dataclass(frozen=True)
class TeacherTask:
    """A task for the teacher, with its right answers. With `composes`, the task is to compose the final answer."""

    task: Task
    answers: tuple[str, ...]
    weight: float
    composes: bool = False


def lessons(examples: Sequence[Example], settings: ExecutorSettings) -> list[TeacherTask]:
    """Return the teacher's tasks: each gold step and their composition, or else the question. None needs evidence."""
    found = []
    for e in examples:
        if e.plan and e.steps and all(step.answer for step in e.steps):
            facts = gold_facts(e)
            for fact, parents in zip(facts, e.plan.parents, strict=True):
                known = tuple(facts[parent] for parent in parents)
                found.append(TeacherTask(Task(fact.question, e.question, known), (fact.answer,), e.weight))
            if settings.compose and e.answers:
                found.append(
                    TeacherTask(Task(e.question, e.question, tuple(facts)), e.answers, e.weight, composes=True)
                )
        elif e.answers:
            found.append(TeacherTask(Task(e.question, e.question), e.answers, e.weight))
    return list({(each.task.text, each.answers, each.composes): each for each in found}.values())


def teach(
    given: Sequence[TeacherTask], teacher: Engine, retriever: Retriever, student: Vocabulary, settings: ExecutorSettings
) -> list[list[Demonstration]]:
    """Return, for each task, every prompt with the teacher's reply, or nothing if the teacher's answer was wrong."""
    cached = _CachedTeacher(teacher, student)
    executor = SearchExecutor(cached, settings)

    def right(chosen: Sequence[TeacherTask]) -> list[bool]:
        steps, ends = ([each for each in chosen if each.composes == kind] for kind in (False, True))
        replies = solve([each.task for each in steps], executor.recall, lambda tasks: executor.search(tasks, retriever))
        replies += executor.compose([each.task for each in ends], retriever)
        answers = dict(zip(steps + ends, replies, strict=True))
        return [bool(strict_match(answers[each].answer or "", each.answers)) for each in chosen]

    taught = []
    for task, kept in zip(given, right(given), strict=True):
        cached.asked.clear()
        kept = kept and right([task])[0]  # Run it alone, from the cache, to find its own prompts.
        whole = [prompt for prompt in cached.asked if kept and cached.replies[prompt].finished]
        taught.append([Demonstration(prompt, cached.replies[prompt].text, task.weight) for prompt in whole])
    return taught


class _CachedTeacher:
    """An engine that caches the teacher's replies and logs each prompt. It cuts passages as the student will."""

    def __init__(self, teacher: Engine, student: Vocabulary) -> None:
        self._teacher, self.clip, self.can_write = teacher, student.clip, student.can_write
        self.replies: dict[str, Completion] = {}
        self.asked: list[str] = []

    def generate(self, prompts: Sequence[str], sampling: Sampling, role: str) -> list[list[Completion]]:
        if new := [prompt for prompt in dict.fromkeys(prompts) if prompt not in self.replies]:
            self.replies.update(zip(new, (row[0] for row in self._teacher.generate(new, sampling, role)), strict=True))
        self.asked += prompts
        return [[self.replies[prompt]] for prompt in prompts]
