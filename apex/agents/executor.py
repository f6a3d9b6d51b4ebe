"""The executor answers steps by searching, and composes the final answer. It always decodes greedily."""

from collections.abc import Sequence

from apex.agents.prompts import spell_facts
from apex.agents.search import ExecutorSettings, Search, reading_prompts, retrieve
from apex.core import Completion, Cost, Engine, Reply, Retriever, Sampling, Task


class SearchExecutor:
    def __init__(self, engine: Engine, settings: ExecutorSettings) -> None:
        self._engine, self._settings, self._prompts = engine, settings, settings.prompts

    def recall(self, tasks: Sequence[Task]) -> list[Reply]:
        tried = [task for task in tasks if self._settings.may_recall(task)]
        replies = self._ask([self._prompts.recall.format(step=t.text, facts=spell_facts(t.known)) for t in tried])
        found = {
            task: Reply(None if self._declines(reply) else reply.text, cost=Cost.of(reply.turn))
            for task, reply in zip(tried, replies, strict=True)
        }
        return [found.get(task, Reply(None)) for task in tasks]

    def search(self, tasks: Sequence[Task], retriever: Retriever) -> list[Reply]:
        done: dict[int, Reply] = {}
        active = dict(enumerate(map(Search, tasks)))
        queries = [task.text for task in tasks]
        while active:
            searches = retrieve(list(active.values()), queries, retriever, self._settings.passages)
            prompts = reading_prompts(searches, self._engine, self._settings)
            replies = self._ask([prompt for prompt, _ in prompts])
            missed = {}
            for position, search, (_, cuts), reply in zip(active, searches, prompts, replies, strict=True):
                search = search.paying(Cost.of(reply.turn) + Cost(cut_passages=cuts))
                if self._declines(reply) and not search.is_last(self._settings):
                    missed[position] = search
                else:
                    done[position] = Reply(reply.text, search.rounds, search.cost, len(search.rounds) > 1)
            rewrites = self._ask([search.rewrite_prompt(self._prompts) for search in missed.values()])
            active = {p: s.paying(Cost.of(r.turn)) for (p, s), r in zip(missed.items(), rewrites, strict=True)}
            queries = [r.text or s.task.text for s, r in zip(missed.values(), rewrites, strict=True)]
        return [done[position] for position in range(len(tasks))]

    def compose(self, tasks: Sequence[Task]) -> list[Reply]:
        if not self._settings.compose:
            return [Reply(task.known[-1].answer if task.known else "") for task in tasks]
        replies = self._ask(
            [self._prompts.compose.format(question=t.question, facts=spell_facts(t.known)) for t in tasks]
        )
        return [Reply(reply.text, cost=Cost.of(reply.turn)) for reply in replies]

    def _ask(self, prompts: Sequence[str]) -> list[Completion]:
        groups = self._engine.generate(prompts, Sampling(self._settings.max_new_tokens), "executor") if prompts else []
        return [group[0] for group in groups]

    def _declines(self, reply: Completion) -> bool:
        return reply.text.casefold().strip(" .") in ("", self._prompts.no_answer.casefold().strip(" ."))
