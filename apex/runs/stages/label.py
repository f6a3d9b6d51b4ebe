"""The stage behind `apex label`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from pydantic import NonNegativeInt, PositiveFloat

from apex.agents import Planner
from apex.agents.prompts import check_template
from apex.cluster.engines import check_teacher
from apex.config.plugins import resolve
from apex.config.targets import factory
from apex.core import Example
from apex.core.errors import require
from apex.io.storage import remove, write_jsonl
from apex.runs.batches import resumable_batches
from apex.runs.stage import Run
from apex.training.labelling import label, lacks_evidence

_BATCH = 32


class Label:
    """A stage that gives questions model-labelled plans, and writes `labelled.jsonl`. It resumes batch by batch."""

    name = "label"
    reads = ("planner", "executor", "engine", "planner_engine", "teacher", "controller", "environment", "seed", "index")

    def __init__(self, samples: NonNegativeInt, temperature: PositiveFloat, prompt: str, row: str) -> None:
        """`row` names the function that makes a line of the file from a question."""
        check_template("label.prompt", prompt, {"question"})
        self._samples, self._temperature, self._prompt = samples, temperature, prompt
        self._row: Callable[[Example], Mapping[str, Any]] = resolve(row)

    def check(self, run: Run) -> None:
        examples = _examples(run)
        require(all(e.answers for e in examples), "a plan is kept by its answer, and this file has none; add them")
        require(not all(e.plan for e in examples), "every question here has a plan already; train on it as it is")
        lacking = "the evidence of these questions is not in the run's corpus; add data.pool=true, or data.corpus=FILE"
        require(not all(map(lacks_evidence, examples)), lacking)
        whole = run.config.teacher or not run.config.stepwise
        require(whole, "this run's planner asks step by step, and writes no whole plan; give another run, or a teacher")
        if run.config.teacher and run.pending:
            check_teacher(run.config.teacher)

    def run(self, run: Run) -> dict[str, Any]:
        planner = self._planner(run)

        def labelled(start: int, batch: Sequence[Example]) -> Iterable[object]:
            # A new environment remembers nothing, so a resumed run labels as a straight one does.
            settings = (self._samples, self._temperature, run.seed(self.name, start), not run.config.executor.pools)
            return map(self._row, label(batch, planner, run.resources.environment(), *settings))

        folder, counted = run.folder.checkpoints(self.name), ("model_labelled", "have a model-labelled plan")
        rows, kept = resumable_batches(folder, self.name, _examples(run), _BATCH, labelled, counted)
        write_jsonl(run.folder.labelled, rows)
        remove(folder)
        return {"questions": len(rows), "labelled": kept}

    def _planner(self, run: Run) -> Planner:
        if not run.config.teacher:
            return run.resources.planner()
        return Planner(factory("teacher", run.config.teacher)(), replace(run.config.planner, prompt=self._prompt))


def _examples(run: Run) -> tuple[Example, ...]:
    return run.data.evals["eval"]
