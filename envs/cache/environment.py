"""An environment that wraps another, and answers a sub-question from the cache where it can."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from apex.core import Action, Ask, Cost, Environment, Finish, Passage, State, StepResult
from apex.core.hashing import digest
from apex.core.plan import question_key
from apex.core.scoring import disagrees
from apex.core.solving import task_of
from envs.cache.store import Entry, Store

Match = Callable[[Sequence[str], Sequence[str]], tuple[list[list[str]], int]]
"""A function from new and earlier questions to each new one's earlier equivalents, and the number of judge calls."""
_Step = tuple[State, Ask]
_Result = tuple[StepResult, Cost]


class CachedEnvironment:
    """An `Environment` with a cache on disk. A hit is charged its answer's first cost, as if nothing were cached."""

    def __init__(
        self,
        environment: Environment,
        path: Path,
        models: str,
        holds: Callable[[Passage], bool],
        match: Match | None = None,
        audit: bool = False,
        writer: str = "",
        rewritten: bool = True,
        question_passages: int = 0,
    ) -> None:
        """`models` names all that answers depend on besides passages, and `holds` says whether the corpus has a passage
        unchanged. With `audit`, each hit is also run, to count the wrong ones. A named `writer` begins by dropping what
        it wrote before, so that repeated work does not hit its own first try. Without `rewritten`, a step that searched
        again is not cached: that query came from the main question, and may not suit another. `question_passages`
        is the executor's setting, under which a main question is read otherwise than a step in the same words."""
        self._environment, self._models, self._holds, self._rewritten = environment, models, holds, rewritten
        self._store, self._match, self._audit = Store(path, writer), match, audit
        self._question_passages = question_passages
        self._known: dict[str, dict[int, str]] = defaultdict(dict)
        self.counts = Counter[str]()
        if writer:
            self._store.drop_own()

    def step(self, states: Sequence[State], actions: Sequence[Action]) -> list[State]:
        result = list(states)
        scopes: dict[str, list[tuple[int, Ask]]] = defaultdict(list)
        for i, action in enumerate(actions):
            for ask in () if isinstance(action, Finish) else action:
                plain = ask.options.reads and not ask.options.direct and not ask.evidence and ask.passages != 0
                whole = self._question_passages and task_of(states[i], ask).is_whole
                passages = self._question_passages if whole else ask.passages
                scope = digest([self._models, self._rewritten, passages, ask.options.key]) if plain else ""
                scopes[scope].append((i, ask))
        for scope, asks in scopes.items():
            steps = [(states[i], ask) for i, ask in asks]
            for (i, _), (step, cost) in zip(
                asks, self._answer(scope, steps) if scope else self._run(steps), strict=True
            ):
                result[i] = result[i].with_step(step, cost)
                self.counts["calls"] += cost.calls - cost.sieve_calls
        ending = [i for i, action in enumerate(actions) if isinstance(action, Finish)]
        ended = self._environment.step([states[i] for i in ending], [actions[i] for i in ending])
        for i, state in zip(ending, ended, strict=True):
            result[i] = state
            self.counts["calls"] += state.cost.calls - states[i].cost.calls
        return result

    def summary(self) -> dict[str, Any]:
        """Return the cache's counts. `calls` are the executor's, as if nothing were cached. `wrong` needs an audit."""
        counts = self.counts
        kinds = {
            kind: {"hits": counts[kind], "saved_calls": counts[f"{kind} saved"]}
            | {"wrong": counts[f"{kind} wrong"] if self._audit else None}
            for kind in ("exact", "semantic")
        }
        return {key: counts[key] for key in ("lookups", "calls", "judge_calls", "stale")} | kinds

    def snapshot(self) -> Any:
        return self._environment.snapshot()

    def restore(self, snapshot: Any) -> None:
        self._environment.restore(snapshot)

    def _answer(self, scope: str, steps: Sequence[_Step]) -> list[_Result]:
        """Answer steps as if they came one by one: a step that may hit an earlier one of the batch waits for it."""
        texts = [state.text_of(ask) for state, ask in steps]
        keys = list(map(question_key, texts))
        entries = self._alive(scope, keys)
        similar = self._similar(scope, {key: text for key, text in zip(keys, texts, strict=True) if key not in entries})
        entries |= self._alive(scope, (key for found in similar.values() for key in found))
        results, hits, tried = dict[int, _Result](), dict[int, str](), set[str]()
        while waiting := [i for i in range(len(steps)) if i not in results]:
            running, coming = [], set[str]()
            for i in waiting:
                sources = [keys[i], *similar.get(keys[i], ())]
                if source := next((key for key in sources if key in entries), None):
                    entry, hits[i] = entries[source], "exact" if source == keys[i] else "semantic"
                    step = StepResult(steps[i][1].number, texts[i], entry.answer, entry.rounds, reused=entry.question)
                    results[i] = step, entry.cost
                elif coming.isdisjoint(sources) or keys[i] in tried:
                    running.append(i)
                    coming.add(keys[i])
            results.update(zip(running, self._run([steps[i] for i in running]), strict=True))
            found = (results[i] for i in running if self._rewritten or len(results[i][0].rounds) == 1)
            fresh = [Entry(s.text, s.answer, s.rounds, cost) for s, cost in found if s.answer and s.passages]
            self._store.put(scope, fresh)
            entries, tried = (
                {question_key(entry.question): entry for entry in reversed(fresh)} | entries,
                tried | coming,
            )
        self._count(steps, results, hits)
        return [results[i] for i in range(len(steps))]

    def _similar(self, scope: str, questions: dict[str, str]) -> dict[str, list[str]]:
        """Return, for each question's key, the keys of earlier questions that ask the same."""
        if not self._match or not questions:
            return {}
        known = self._known[scope]
        known.update(self._store.questions(scope, max(known, default=0)))
        matches, calls = self._match(list(questions.values()), list(dict.fromkeys(known.values())))
        self.counts["judge_calls"] += calls
        return {key: list(map(question_key, found)) for key, found in zip(questions, matches, strict=True)}

    def _alive(self, scope: str, keys: Iterable[str]) -> dict[str, Entry]:
        """Return the entries for these keys, and drop those with a passage that the corpus no longer has."""
        found = self._store.get(scope, keys)
        stale = {key for key, e in found.items() if not all(self._holds(p) for r in e.rounds for p in r.passages)}
        if stale:
            self._store.drop(scope, stale)
            self.counts["stale"] += len(stale)
        return {key: entry for key, entry in found.items() if key not in stale}

    def _count(self, steps: Sequence[_Step], results: dict[int, _Result], hits: dict[int, str]) -> None:
        self.counts["lookups"] += len(steps)
        afresh = dict(zip(hits, self._run([steps[i] for i in hits]), strict=True)) if self._audit else {}
        for i, kind in hits.items():
            step, cost = results[i]
            own = afresh[i][0].answer if self._audit else step.answer
            wrong = disagrees(step.answer, own)
            self.counts.update({kind: 1, f"{kind} saved": cost.calls - cost.sieve_calls, f"{kind} wrong": int(wrong)})

    def _run(self, steps: Sequence[_Step]) -> list[_Result]:
        """Run each step on a fork of its state, so that its cost can be told from the others'."""
        forks = self._environment.step([replace(state, cost=Cost()) for state, _ in steps], [(a,) for _, a in steps])
        return [
            (next(step for step in fork.steps if step.number == ask.number), fork.cost)
            for fork, (_, ask) in zip(forks, steps, strict=True)
        ]
