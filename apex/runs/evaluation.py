"""Answering a run's eval sets with each row's method, and writing the predictions."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from apex.agents import Kit, Method
from apex.analysis.blame import blame
from apex.analysis.predictions import Prediction, prediction
from apex.core import Environment, RewardTerm
from apex.core.errors import require
from apex.core.groups import group_numbers
from apex.core.progress import progress
from apex.core.storage import read_versioned, write_jsonl, write_text
from apex.runs.folder import FORMAT
from apex.runs.pipeline import Run
from apex.runs.targets import factory


@dataclass(frozen=True)
class Row:
    eval_set: str
    name: str
    method: Method
    planner: str | None

    @property
    def is_baseline(self) -> bool:
        return self.planner != "planner"


def progress_file(run: Run, stage: str) -> Path:
    return run.folder.checkpoints(stage) / "progress.json"


class Evaluation:
    def __init__(self, run: Run) -> None:
        self._run, self._config = run, run.config.evaluation
        methods = {
            name: (factory(f"evaluation.rows.{name}.agent", row.agent)(), row.planner)
            for name, row in self._config.rows.items()
            if row
        }
        methods[run.config.method.name] = (factory("method.agent", run.config.method.agent)(), "planner")
        self._all = [Row(name, row, *method) for name in run.data.evals for row, method in methods.items()]
        self.rows = list(filter(self._suits, self._all))
        self._plan_metrics: dict[str, RewardTerm] = {
            name: factory(f"evaluation.plan_metrics.{name}", spec)()
            for name, spec in self._config.plan_metrics.items()
            if spec
        }

    def check(self) -> None:
        sets = self._run.data.evals
        for name in self._config.plans_only:
            require(name in sets, f"evaluation.plans_only names {name!r}; the eval sets are: {', '.join(sets)}")
            require(all(e.plan for e in sets[name]), f"evaluation.plans_only: {name} lacks gold plans; take it out")
        for row in self._all:
            known = row.planner in (None, "planner", *self._run.keys)
            require(known, f"evaluation.rows.{row.name}.planner is {row.planner!r}; use planner, warm_start or null")
            require(
                row.name != self._run.config.method.name or self._suits(row),
                f"method={row.name} needs a gold plan for every question of {row.eval_set}; choose another",
            )

    def predict(self, rows: Sequence[Row], stage: str, after: str = "") -> None:
        """Resumes row by row. The environment starts with what it remembered at the end of the stage `after`."""
        if not rows:
            return
        run, done = self._run, list[list[str]]()
        environment = run.parts.environment()
        for name in (stage, after):
            path = progress_file(run, name)
            if path.exists() and (state := read_versioned(path, FORMAT))["key"] == run.keys.get(name):
                environment.restore(state["memory"])
                done = state["done"] if name == stage else []
                break
        for row in rows:
            if [row.eval_set, row.name] not in done:
                write_jsonl(run.folder.predictions(row.eval_set, row.name), self._predict(row, environment))
                done.append([row.eval_set, row.name])
                state = {"format": FORMAT, "key": run.keys[stage], "done": done, "memory": environment.snapshot()}
                write_text(progress_file(run, stage), json.dumps(state))

    def _suits(self, row: Row) -> bool:
        if row.eval_set in self._config.plans_only:
            return row.planner is not None
        return not row.method.needs_gold_plans or all(example.plan for example in self._run.data.evals[row.eval_set])

    def _predict(self, row: Row, environment: Environment) -> Iterator[Prediction]:
        examples, size = self._run.data.evals[row.eval_set], self._config.batch_questions
        planner = partial(self._run.parts.trained_planner, row.planner or "planner")
        executed, groups = row.eval_set not in self._config.plans_only, group_numbers(examples)
        metrics = {name: m for name, m in self._plan_metrics.items() if all(e.meets(m.needs) for e in examples)}
        with progress(f"{row.eval_set} {row.name}") as report:
            for start in range(0, len(examples), size):
                batch = examples[start : start + size]
                questions = [example.question for example in batch]
                kit = Kit(environment, planner, [e.plan for e in batch if e.plan and row.method.needs_gold_plans])
                episodes = row.method.answer(questions, kit) if executed else planner().plan(questions)
                columns: dict[str, Sequence[object]] = {"group": groups[start : start + size]}
                columns |= {name: list(map(float, m.score(batch, episodes))) for name, m in metrics.items()}
                if executed and self._config.blame and all(example.answers for example in examples):
                    columns["blame"] = blame(environment, batch, episodes)
                for i, (example, episode) in enumerate(zip(batch, episodes, strict=True)):
                    yield prediction(example, episode, executed) | {key: column[i] for key, column in columns.items()}
                report(start + len(batch), len(examples), "")
