"""The prompt from which the executor composes the final answer. The executor and its training data share this."""

from collections.abc import Sequence
from typing import NamedTuple

from apex.agents.comparing import answers_the_question, compare
from apex.agents.look_ups import compare_look_ups
from apex.agents.prompts import render_facts, render_passages
from apex.agents.search import ExecutorSettings, Search, retrieve
from apex.core import Cost, Retriever, Round, Task, Vocabulary
from apex.core.plan import question_key


class FinalPrompt(NamedTuple):
    """The prompt for a final answer, with the search that it took."""

    prompt: str
    rounds: tuple[Round, ...]
    cost: Cost


def settled_answer(task: Task, settings: ExecutorSettings) -> str | None:
    """Return the final answer if no model is to compose it, and else None.

    That is so where a rule compares, where the question was its own only step, and where `compose` is off.
    """
    if not task.known:  # With no facts and no search of its own, there is nothing to compose from.
        return None if settings.pools else ""
    *earlier, last = task.known
    if settings.compare and earlier:
        is_ruled = compare(last.question, [fact.answer for fact in earlier]) == last.answer
        if is_ruled and answers_the_question(last.answer, task.question):
            return last.answer
        if answer := compare_look_ups(task.question, task.known):
            return answer
    is_whole = not earlier and settings.pools and question_key(last.question) == question_key(task.question)
    return last.answer if is_whole or not settings.compose else None


def final_prompts(
    tasks: Sequence[Task], retriever: Retriever, vocabulary: Vocabulary, settings: ExecutorSettings
) -> list[FinalPrompt]:
    """Return the prompt for each task's final answer.

    An executor that pools searches for the main question, and shows what that finds with the task's evidence, which
    the steps found. With no facts and no evidence, that prompt is the one of a single retrieval.
    """
    questions, prompts = [task.question for task in tasks], settings.prompts
    if not settings.pools:
        texts = (prompts.compose.format(question=task.question, facts=render_facts(task.known)) for task in tasks)
        return [FinalPrompt(text, (), Cost()) for text in texts]
    searches = retrieve([Search(Task(q, q)) for q in questions], questions, retriever, settings.question_passages)
    passages = [list(dict.fromkeys([*s.seen, *task.evidence])) for s, task in zip(searches, tasks, strict=True)]
    queries = [f"{task.question}\n{render_facts(task.known)}" for task in tasks]
    shown = render_passages(passages, vocabulary, settings.max_passage_tokens, queries)
    return [
        FinalPrompt(
            (prompts.pooled if task.known else prompts.answer).format(
                question=task.question, step=task.question, facts=render_facts(task.known), passages="\n".join(own)
            ),
            search.rounds,
            search.cost + Cost(cut_passages=cuts),
        )
        for task, search, (own, cuts) in zip(tasks, searches, shown, strict=True)
    ]
