"""Plant a known fault in a trained run's planner, retriever or reader, and see whom blame names.

Faults are planted in the eval questions that the run gets right, and only those that then go wrong are counted.
"""

import argparse
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from random import Random
from typing import Any

from apex.agents import SearchExecutor, execute
from apex.analysis.audit.scores import variants
from apex.analysis.blame import CULPRITS, culprits, find_faults
from apex.config.schema import validate
from apex.config.targets import factory
from apex.core import Episode, Example, Hit, InputError, Reply, Retriever, Task, exact_match
from apex.runs import data
from apex.runs.folder import RunFolder
from apex.runs.resources import RunResources
from envs import InlinePool, SearchEnvironment

_PLAN_FAULTS = ("wrong_relation", "wrong_entity", "wrong_reference", "last_step_missing")


class BlindRetriever:
    """It never finds some passages."""

    def __init__(self, retriever: Retriever, lost: set[str]) -> None:
        self._retriever, self._lost = retriever, lost

    def search(self, queries: Sequence[str], k: int) -> list[list[Hit]]:
        found = self._retriever.search(queries, k + 3)
        return [[hit for hit in hits if hit.passage.id not in self._lost][:k] for hits in found]


class CarelessReader(SearchExecutor):
    """Where it has read one of the `misread` passages, it answers with that passage's title."""

    misread: frozenset[str] = frozenset()

    def search(self, tasks: Sequence[Task], retriever: Retriever) -> list[Reply]:
        def careless(reply: Reply) -> Reply:
            titles = [p.title for round_ in reply.rounds for p in round_.passages if p.id in self.misread]
            return replace(reply, answer=titles[0]) if titles else reply

        return list(map(careless, super().search(tasks, retriever)))


def measure(run: RunFolder, limit: int) -> dict[str, Counter[str]]:
    config, random = validate(run.config()), Random(0)
    splits = data.prepare(factory("data", config.data)().load(), 0, 0, config.seed)
    asked = [e for examples in splits.evals.values() for e in examples if e.plan and e.has_evidence][:limit]
    parts = RunResources(config, run, run, ExitStack())
    engine, retriever = parts.engines.executor(str(parts.trained("executor"))), parts.retriever()
    reader, careless = SearchExecutor(engine, config.executor), CarelessReader(engine, config.executor)

    def environment(executor: SearchExecutor, source: Any) -> SearchEnvironment:
        return SearchEnvironment(InlinePool(lambda: executor, lambda: source))

    sound, plans = environment(reader, retriever), parts.planner().plan([e.question for e in asked])
    ended = zip(asked, plans, execute(sound, plans), strict=True)
    right = {example: plan for example, plan, episode in ended if exact_match(episode.answer, example.answers)}
    examples: list[Example] = list(right)
    damaged = variants(examples, "all")
    wrong_plans = [
        Episode(e.question, random.choice([damaged[kind][i] for kind in _PLAN_FAULTS if i in damaged[kind]] or [None]))
        for i, e in enumerate(examples)
    ]
    hit = {p.id for e in examples for p in random.choice([s.evidence for s in e.steps if s.evidence] or [()])}
    careless.misread = frozenset(hit)
    faults = {
        "planner": (sound, wrong_plans),
        "retriever": (environment(reader, BlindRetriever(retriever, hit)), list(right.values())),
        "reader": (environment(careless, retriever), list(right.values())),
    }
    return {
        part: Counter(
            " and ".join(culprits(own)) for own in find_faults(faulty, examples, execute(faulty, episodes)) if own
        )
        for part, (faulty, episodes) in faults.items()
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, help="the `out` of an `apex train`")
    parser.add_argument("--questions", type=int, default=200, help="of eval, at most (200)")
    options = parser.parse_args()
    try:
        named = measure(RunFolder(options.run), options.questions)
    except InputError as error:
        parser.exit(2, f"error: {error}\n")
    print(f"| fault planted in | wrong answers | {' | '.join(CULPRITS[:3])} | several |\n" + "|---" * 6 + "|")
    for part, counts in named.items():
        cells = " | ".join(str(counts[culprit]) for culprit in CULPRITS[:3])
        print(
            f"| {part} | {counts.total()} | {cells} | {sum(n for name, n in counts.items() if name not in CULPRITS)} |"
        )
