"""The executor answers steps by searching, and composes the final answer."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from statistics import fmean
from typing import cast

from apex.agents.comparing import compare
from apex.agents.composing import final_prompts, settled_answer
from apex.agents.controller import FixedRule
from apex.agents.dedup_engine import DedupEngine
from apex.agents.executor_model import PromptedModel
from apex.agents.prompts import render_facts
from apex.agents.search import ExecutorSettings, Search, no_sieves, reading_prompts, retrieve
from apex.core import Completion, Cost, Engine, Reply, Retriever, Sampling, ScoringEngine, Sieve, Task, Turn
from apex.core.control import Controller, Move, Signals
from apex.core.protocols import let_sleep
from apex.core.scoring import normalize

_UNREAD = Completion("", Turn("", (), ()), True)


class SearchExecutor:
    """An `Executor` that searches, reads the passages, and searches again until its controller accepts the answer."""

    def __init__(
        self,
        engine: Engine,
        settings: ExecutorSettings,
        controller: Controller | None = None,
        sieves: Callable[[str], Sieve] = no_sieves,
        draws: tuple[float, Iterator[int]] | None = None,
    ) -> None:
        """`sieves` loads a sieve by its name, when a step first asks for it.

        Decoding is greedy. Given `draws`, a temperature and seeds, the executor samples and keeps its turns for
        training.
        """
        self._draws = draws
        self._engine, self.settings, self._prompts = engine, settings, settings.prompts
        self.model = PromptedModel(engine, settings)
        self._controller, self._sieves = controller or FixedRule(), cache(sieves)

    def recall(self, tasks: Sequence[Task]) -> list[Reply]:
        ruled = [compare(t.text, [f.answer for f in t.known]) if self.settings.compare else None for t in tasks]
        tried = {i: task for i, task in enumerate(tasks) if ruled[i] is None and self.settings.may_recall(task)}
        prompts = [self._prompts.recall.format(step=t.text, facts=render_facts(t.known)) for t in tried.values()]
        found = {
            i: Reply(None if self._declines(reply.text) else reply.text, cost=reply.cost, turns=self._kept(reply))
            for i, reply in zip(tried, self._ask(prompts), strict=True)
        }
        return [found.get(i, Reply(ruled[i])) for i in range(len(tasks))]

    def search(self, tasks: Sequence[Task], retriever: Retriever) -> list[Reply]:
        own = self.settings.question_passages
        searches = {i: Search(replace(t, passages=own) if own and t.is_whole else t) for i, t in enumerate(tasks)}
        moves = dict.fromkeys(searches, Move.AGAIN)
        while moves:
            read = self.advance([searches[position] for position in moves], list(moves.values()), retriever)
            searches.update(zip(moves, (search for search, _ in read), strict=True))
            chosen = zip(moves, self._controller.decide([signals for _, signals in read]), strict=True)
            moves = {p: move for p, move in chosen if move != Move.ACCEPT and not searches[p].is_last(self.settings)}
        return list(map(self._reply, searches.values()))

    def advance(
        self, searches: Sequence[Search], moves: Sequence[Move], retriever: Retriever
    ) -> list[tuple[Search, Signals]]:
        """Add a round to each search, and read its passages. The first round's query is the step itself."""
        searches, settings = list(searches), self.settings
        queries = [search.rounds[-1].query if search.rounds else search.task.text for search in searches]
        anew = [i for i, move in enumerate(moves) if move == Move.AGAIN and searches[i].rounds]
        for i, reply in zip(anew, self._ask([searches[i].rewrite_prompt(self._prompts) for i in anew]), strict=True):
            searches[i] = searches[i].with_cost(reply.cost, *self._kept(reply))
            queries[i] = reply.text or searches[i].task.text
        widths = [settings.passages * (settings.wider if move == Move.WIDER else 1) for move in moves]
        searches = retrieve(searches, queries, retriever, widths, self._sieves)
        prompts, read = reading_prompts(searches, self._engine, settings), []
        asked = [i for i, search in enumerate(searches) if search.is_read(settings)]
        replies = dict(zip(asked, self._ask([prompts[i][0] for i in asked]), strict=True))
        for i, search in enumerate(searches):
            reply = replies.get(i, _UNREAD)
            cost = reply.cost + Cost(cut_passages=prompts[i][1])
            paid = search.with_cost(cost, *self._kept(reply)) if i in replies else search
            kept = self._declines(reply.text) and not self._declines(search.answer)
            read.append((paid if kept else replace(paid, answer=reply.text), self._signals(search, reply)))
        return read

    def compose(self, tasks: Sequence[Task], retriever: Retriever) -> list[Reply]:
        final = [Reply(settled_answer(task, self.settings)) for task in tasks]
        open_ = [i for i, reply in enumerate(final) if reply.answer is None]
        found = final_prompts([tasks[i] for i in open_], retriever, self._engine, self.settings)
        prompts = {i: own.prompt for i, own in zip(open_, found, strict=True)}
        lasts = {i: tasks[i].known[-1].answer for i in open_ if self.settings.keep_last and tasks[i].known}
        scored = dict(zip(lasts, self.model.score([prompts[i] for i in lasts], [*lasts.values()]), strict=True))
        asked = [i for i in open_ if not (i in scored and self._stands(scored[i]))]
        composed = dict(zip(asked, self._ask([prompts[i] for i in asked]), strict=True))
        for i, own in zip(open_, found, strict=True):
            calls = [replies[i] for replies in (scored, composed) if i in replies]
            cost = sum((call.cost for call in calls), own.cost)
            final[i] = Reply(calls[-1].text, own.rounds, cost, turns=self._kept(calls[-1]) if i in composed else ())
        return final

    def sleep(self) -> None:
        """Let the engine free its GPU until its next call."""
        let_sleep(self._engine)

    def _reply(self, search: Search) -> Reply:
        failed = not search.task.options.reads or (search.task.options.may_decline and self._declines(search.answer))
        return Reply(
            None if failed else search.answer, search.rounds, search.cost, len(search.rounds) > 1, search.turns
        )

    def _ask(self, prompts: Sequence[str]) -> list[Completion]:
        temperature, seed = (self._draws[0], next(self._draws[1])) if self._draws else (0.0, 0)
        sampling = Sampling(self.settings.max_new_tokens, temperature, seed=seed, stop=self.settings.chat.stop)
        asked = self.model.in_chat(prompts)
        engine = self._engine if self._draws else DedupEngine(cast(ScoringEngine, self._engine))
        return [group[0] for group in engine.generate(asked, sampling, "executor")] if prompts else []

    def _stands(self, last: Completion) -> bool:
        """Whether the last step's answer is likely enough as the final one."""
        return math.exp(sum(last.turn.logprobs)) > self.settings.keep_last and not self._declines(last.text)

    def _kept(self, reply: Completion) -> tuple[Turn, ...]:
        return (reply.turn,) if self._draws else ()

    def _declines(self, text: str) -> bool:
        return text.casefold().strip(" .") in ("", self._prompts.no_answer.casefold().strip(" ."))

    def _signals(self, search: Search, reply: Completion) -> Signals:
        text = " ".join(f"{passage.title} {passage.text}" for passage in search.shown(self.settings)).casefold()
        declined, logprobs = self._declines(reply.text), reply.turn.logprobs or (0.0,)
        return Signals(
            declined=declined,
            confidence=math.exp(fmean(logprobs)),
            weakest=math.exp(min(logprobs)),
            quoted=not declined and reply.text.casefold() in text,
            coverage=fmean([word in text for word in normalize(search.task.text).split()] or [0]),
            repeated=not declined and reply.text == search.answer,
            answered=not self._declines(search.answer),
            progress=len(search.rounds) / self.settings.max_rounds,
        )
