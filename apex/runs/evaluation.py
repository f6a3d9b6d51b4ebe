"""Answering a run's eval sets with each row's method, and writing the predictions."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, cast

from apex.agents import Method
from apex.agents.sieves import sifted
from apex.analysis.blame import blame_columns, find_faults
from apex.analysis.predictions import Prediction, is_lucky, missing_passages, prediction
from apex.analysis.ranking import RECALLS, rankings, recalls
from apex.config.targets import Spec, factory
from apex.core import Environment, RewardTerm, StepResult
from apex.core.data import CONTEXT_NEEDS
from apex.core.errors import require
from apex.core.groups import group_numbers
from apex.core.progress import progress
from apex.core.reward_context import Searcher
from apex.io.storage import read_versioned, write_jsonl, write_text
from apex.runs.caching import Caching
from apex.runs.device import batch_questions
from apex.runs.folder import FORMAT
from apex.runs.method_context import PLANNERS, check_method, method_context
from apex.runs.models import UNTRAINED
from apex.runs.stage import Run

_MEMORIES = ("memory", "untrained_memory")
"""Where a stage's progress has what the environment remembers, for the trained executor and for the untrained one."""


@dataclass(frozen=True, eq=False)
class Row:
    """A row of the results: one way of answering, on one eval set."""

    eval_set: str
    name: str
    method: Method
    planner: str | None
    sieve: str | None
    untrained: bool = False
    """Whether the executor is `executor.model` as it was before its fine-tuning."""

    @property
    def is_baseline(self) -> bool:
        """Whether the models that its method `uses` or `may_use` are all there before the planner is trained."""
        models = {*getattr(self.method, "uses", ()), *getattr(self.method, "may_use", ())}
        return self.planner != "planner" and not self.sieve and models <= PLANNERS


def progress_file(run: Run, stage: str) -> Path:
    """Return the file in which a stage notes the rows that it has finished."""
    return run.folder.checkpoints(stage) / "progress.json"


def _plan_metric(run: Run, key: str, spec: Spec) -> RewardTerm:
    """Build a reward term that is reported. On a cluster, a worker runs it."""
    node = factory(key, spec)
    term: RewardTerm = node()
    require(not term.needs & CONTEXT_NEEDS, f"{key}: a plan metric gets no executor or retriever; put it in the reward")
    return cast(RewardTerm, run.resources.workers.as_remote_actor(key, node, ("score",), term))


class Evaluation:
    """A run's rows, with the means to check them and to write their predictions."""

    def __init__(self, run: Run) -> None:
        self._run, self._config = run, run.config.evaluation
        self._caching = Caching(run.config.cache, run.config, run.resources) if run.config.cache else None
        methods = {
            name: (factory(f"evaluation.rows.{name}.agent", r.agent)(), r.planner, r.sieve, r.executor == "untrained")
            for name, r in self._config.rows.items()
            if r
        }
        own = run.config.method
        methods[own.name] = (factory("method.agent", own.agent)(), "planner", own.sieve, False)
        for name, (method, _, sieve, _) in methods.items():
            check_method(name, method, sieve, run.config, run.resources)
        rows = (Row(name, row, *method) for name in run.data.evals for row, method in methods.items())
        self._all = sorted(rows, key=lambda row: not row.untrained)
        self.rows = list(filter(self._suits, self._all))
        self._plan_metrics: dict[str, RewardTerm] = {
            name: _plan_metric(run, f"evaluation.plan_metrics.{name}", spec)
            for name, spec in self._config.plan_metrics.items()
            if spec
        }

    def check(self) -> None:
        """Refuse a row, an eval set or a cache that this run cannot evaluate."""
        sets = self._run.data.evals
        for name in self._config.plans_only:
            require(name in sets, f"evaluation.plans_only names {name!r}; the eval sets are: {', '.join(sets)}")
            require(all(e.plan for e in sets[name]), f"evaluation.plans_only: {name} lacks gold plans; take it out")
            require(
                not self._run.config.stepwise, "evaluation.plans_only: a stepwise planner must run its steps; drop it"
            )
        if self._caching and self._run.pending:
            self._caching.check()
        for row in self._all:
            known = row.planner in (None, "planner", *self._run.keys)
            require(known, f"evaluation.rows.{row.name}.planner is {row.planner!r}; use planner, warm_start or null")
            require(
                row.name != self._run.config.method.name or self._suits(row),
                f"method={row.name} needs a gold plan for every question of {row.eval_set}; choose another",
            )

    def predict(self, rows: Sequence[Row], stage: str, after: str = "", executor: str = "executor") -> dict[str, Any]:
        """Write the predictions of the rows that are not yet done.

        The environment, over the model `executor`, starts with what it remembered at the end of the stage `after`. The
        result says, by eval set, what the cache did for the method's row. No other row uses the cache.
        """
        if not rows:
            return {}
        run, state = self._run, self._progress(stage)
        state = state or self._progress(after) | {"done": [], "cache": {}}
        rows = [row for row in rows if [row.eval_set, row.name] not in state["done"]]
        total, answered = sum(len(run.data.evals[row.eval_set]) for row in rows), 0
        with progress(stage) as report:
            for untrained, role in ((True, UNTRAINED), (False, executor)):  # The workers hold one executor at a time.
                for row, count in self._write([row for row in rows if row.untrained == untrained], role, stage, state):
                    report(answered := answered + count, total, f"{row.eval_set} {row.name}")
        return dict(state["cache"])

    def _write(self, rows: Sequence[Row], role: str, stage: str, state: dict[str, Any]) -> Iterator[tuple[Row, int]]:
        """Write the rows of one executor and note each in `state`. Yield a row with each count of new answers."""
        if not rows:
            return
        run, memory = self._run, _MEMORIES[rows[0].untrained]
        environment, retriever = run.resources.environment(role), run.resources.pool.reward_context(role).retriever
        if memory in state:
            environment.restore(state[memory])
        cached = self._cached(rows, environment, role)
        for row in rows:
            plain, lines = sifted(environment, row.sieve), list[Prediction]()
            yield row, 0
            for batch in self._predict(row, cached.get(row, plain), plain, retriever):
                lines += batch
                yield row, len(batch)
            write_jsonl(run.folder.predictions(row.eval_set, row.name), lines)
            if self._caching and row in cached:
                state["cache"][row.eval_set] = cached[row].summary() | self._caching.report
            state["done"].append([row.eval_set, row.name])
            state |= {"format": FORMAT, "key": run.keys[stage], memory: environment.snapshot()}
            write_text(progress_file(run, stage), json.dumps(state))

    def _progress(self, stage: str) -> dict[str, Any]:
        """Return what a stage has noted under its present settings, if anything."""
        path = progress_file(self._run, stage)
        state = read_versioned(path, FORMAT) if path.exists() else {}
        return state if state and state["key"] == self._run.entry(stage).get("key") else {}

    def _cached(self, rows: Sequence[Row], environment: Environment, executor: str) -> dict[Row, Any]:
        """Return the environment with the cache around it, for each of the rows that is the run's own method."""
        own = [row for row in rows if row.name == self._run.config.method.name]
        if not (self._caching and own):
            return {}
        if self._run.data.val:
            self._caching.calibrate(partial(self._val_steps, own[0], executor))
        # All are made at once, since each drops what it wrote in an earlier try.
        return {row: self._caching.around(sifted(environment, row.sieve), row.eval_set) for row in own}

    def _val_steps(self, row: Row, executor: str) -> list[StepResult]:
        """Return the steps that a row's method takes on val, in an environment that evaluation does not share."""
        val = [e for e in self._run.data.val if e.has_evidence and (e.plan or not row.method.needs_gold_plans)]
        environment = sifted(self._run.resources.environment(executor), row.sieve)
        context = method_context(self._run.resources, environment, self._run.config.seed)
        context = replace(context, gold_plans=[e.plan for e in val if e.plan and row.method.needs_gold_plans])
        episodes = row.method.answer([example.question for example in val], context) if val else []
        return [step for episode in episodes for step in episode.steps]

    def _suits(self, row: Row) -> bool:
        if row.eval_set in self._config.plans_only:
            return row.planner is not None
        return not row.method.needs_gold_plans or all(example.plan for example in self._run.data.evals[row.eval_set])

    def _predict(
        self, row: Row, environment: Environment, uncached: Environment, retriever: Searcher
    ) -> Iterator[list[Prediction]]:
        """Yield a row's predictions, a batch at a time."""
        examples, size = self._run.data.evals[row.eval_set], batch_questions(self._run.config)
        context = method_context(self._run.resources, environment, self._run.config.seed, row.planner or "planner")
        executed, groups = row.eval_set not in self._config.plans_only, group_numbers(examples)
        metrics = {name: m for name, m in self._plan_metrics.items() if all(e.meets(m.needs) for e in examples)}
        blames = executed and self._config.blame and getattr(row.method, "uses_executor", True)
        # A server's own passages have ids that no support has.
        traced = (
            executed
            and not self._run.resources.retrieval.own_passages
            and all(e.answers and e.supports for e in examples)
        )
        has_recall = executed and all(example.supports for example in examples)
        plans = not PLANNERS.isdisjoint(getattr(row.method, "uses", ()))
        for start in range(0, len(examples), size):
            batch = examples[start : start + size]
            questions = [example.question for example in batch]
            context = replace(context, gold_plans=[e.plan for e in batch if e.plan and row.method.needs_gold_plans])
            episodes = row.method.answer(questions, context) if executed else context.planner().plan(questions)
            columns: dict[str, Sequence[Any]] = {"group": groups[start : start + size]}
            columns |= {name: list(map(float, m.score(batch, episodes))) for name, m in metrics.items()}
            if executed:
                ranked = rankings(episodes, retriever)
                columns["ranking"] = [[{"id": p.id, "title": p.title} for p in passages] for passages in ranked]
            if has_recall:
                found_shares = list(map(recalls, batch, ranked))
                columns |= {name: [shares[name] for shares in found_shares] for name in RECALLS}
            if traced:
                columns["lucky"] = list(map(float, map(is_lucky, batch, episodes)))
                columns["missing_passages"] = list(map(missing_passages, batch, episodes))
            if blames and all(example.answers for example in examples):
                columns |= blame_columns(find_faults(uncached, batch, episodes, columns.get("plan_f1", ()), plans))
            yield [
                prediction(example, episode, executed) | {key: column[i] for key, column in columns.items()}
                for i, (example, episode) in enumerate(zip(batch, episodes, strict=True))
            ]
