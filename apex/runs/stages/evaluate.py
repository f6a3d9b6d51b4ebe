"""Answer every eval set with each row's method, and write the predictions and `results.json`."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from functools import cache, partial
from typing import Any

from apex.agents import Kit, Method
from apex.analysis.metrics import Prediction, prediction, summarize
from apex.core import Environment, Example, RewardTerm
from apex.core.errors import require
from apex.core.storage import read_versioned, remove, write_json, write_jsonl, write_text
from apex.runs.folder import FORMAT
from apex.runs.pipeline import Run
from apex.runs.progress import progress
from apex.runs.targets import factory


class Evaluate:
    name = "evaluate"
    reads = ("evaluation", "method", "engine", "environment", "index", "warm_start", "executor", "executor_check", "rl")

    def check(self, run: Run) -> None:
        self._plan_metric(run)
        for row, (_, role) in self._methods(run).items():
            require(
                role in ("planner", *run.keys), f"evaluation.rows.{row}.planner is {role!r}; use planner or warm_start"
            )
        method = self._methods(run)[run.config.method.name][0]
        for name, examples in run.data.evals.items():
            require(
                _suits(method, examples),
                f"method={run.config.method.name} needs a gold plan for every question of {name}; choose another",
            )

    def run(self, run: Run) -> dict[str, Any]:
        """Resumes row by row."""
        saved, key = run.folder.checkpoints(self.name) / "progress.json", run.keys[self.name]
        environment, plan_metric = run.parts.environment(), self._plan_metric(run)
        state = read_versioned(saved, FORMAT) if saved.exists() else {}
        done = state["done"] if state.get("key") == key else []
        environment.restore(state["memory"] if done else None)
        sets = {}
        for name, examples in run.data.evals.items():
            rows = {}
            for row, (method, role) in self._methods(run).items():
                if not _suits(method, examples):
                    continue
                path = run.folder.predictions(name, row)
                if [name, row] not in done:
                    write_jsonl(path, _predict(run, f"{name} {row}", examples, method, role, environment, plan_metric))
                    done.append([name, row])
                    write_text(
                        saved,
                        json.dumps({"format": FORMAT, "key": key, "done": done, "memory": environment.snapshot()}),
                    )
                rows[row] = [json.loads(line) for line in path.read_bytes().splitlines()]
            sets[name] = summarize(examples, rows, run.config.method.name)
        inputs = [asdict(source) for source in run.data.sources]
        write_json(
            run.folder.results,
            {"format": FORMAT, "sets": sets, "executor": run.summary("executor_check"), "inputs": inputs},
        )
        remove(saved.parent)
        return {}

    def _methods(self, run: Run) -> dict[str, tuple[Method, str]]:
        """Each row's method and planner. The row named after `method` is that method."""
        rows = {
            name: (factory(f"evaluation.rows.{name}.agent", row.agent)(), row.planner)
            for name, row in run.config.evaluation.rows.items()
            if row
        }
        return rows | {run.config.method.name: (factory("method.agent", run.config.method.agent)(), "planner")}

    def _plan_metric(self, run: Run) -> RewardTerm | None:
        spec = run.config.evaluation.plan_metric
        return factory("evaluation.plan_metric", spec)() if spec else None


def _suits(method: Method, examples: Sequence[Example]) -> bool:
    return not method.needs_gold_plans or all(example.plan for example in examples)


def _predict(
    run: Run,
    label: str,
    examples: Sequence[Example],
    method: Method,
    role: str,
    environment: Environment,
    plan_metric: RewardTerm | None,
) -> Iterator[Prediction]:
    planner, size = cache(partial(run.parts.trained_planner, role)), run.config.evaluation.batch_questions
    with progress(label) as report:
        for start in range(0, len(examples), size):
            batch = examples[start : start + size]
            gold_plans = [example.plan for example in batch if example.plan and method.needs_gold_plans]
            episodes = method.answer([example.question for example in batch], Kit(environment, planner, gold_plans))
            plan_f1: Sequence[float | None] = [None] * len(batch)
            if plan_metric and all(example.meets(plan_metric.needs) for example in examples):
                plan_f1 = plan_metric.score(batch, episodes)
            yield from (prediction(*row) for row in zip(batch, episodes, plan_f1, strict=True))
            report(start + len(batch), len(examples), "")
