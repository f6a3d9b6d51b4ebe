"""The two stages that answer the eval sets: the baselines before the planner's training, and the rest after it."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from apex.analysis.metrics import summarize
from apex.analysis.predictions import Prediction, with_rewards
from apex.io.storage import read_jsonl, remove, write_json, write_jsonl
from apex.runs.data import overlap
from apex.runs.evaluation import Evaluation, progress_file
from apex.runs.folder import FORMAT
from apex.runs.loggers import log_results
from apex.runs.plan_environment import plan_environment
from apex.runs.stage import EARLIER_STAGES, Run

_ANSWERING = (
    "evaluation",
    "method",
    "engine",
    "planner_engine",
    "environment",
    "index",
    "stepwise",
    "executor",
    "controller",
)


class Baselines:
    """A stage that answers the eval sets with the rows whose models are there before the planner is trained."""

    name = "baselines"
    reads = (*_ANSWERING, "warm_start")

    def check(self, run: Run) -> None:
        Evaluation(run).check()

    def outputs(self, run: Run) -> list[Path]:
        paths = [run.folder.predictions(row.eval_set, row.name) for row in Evaluation(run).rows if row.is_baseline]
        return [*paths, progress_file(run, self.name)]

    def run(self, run: Run) -> dict[str, Any]:
        evaluation, executor = Evaluation(run), "executor" if "executor" in run.stages else "warm_start"
        evaluation.predict([row for row in evaluation.rows if row.is_baseline], self.name, executor=executor)
        return {}


class Evaluate:
    """A stage that answers the eval sets with the remaining rows, and writes `results.json`."""

    name = "evaluate"
    reads = (*_ANSWERING, "reward", "seed", "cache", "sieves", EARLIER_STAGES)

    def check(self, run: Run) -> None:
        Evaluation(run).check()

    def run(self, run: Run) -> dict[str, Any]:
        evaluation = Evaluation(run)
        rows = [row for row in evaluation.rows if not (row.is_baseline and Baselines.name in run.keys)]
        # With no stage of its own, the executor is the planner's model, and has changed since the baselines.
        cache = evaluation.predict(rows, self.name, after=Baselines.name if "executor" in run.stages else "")
        scoring = run.config.evaluation.rewards and plan_environment(run.config, run.resources, runs_plans=False)
        lines: dict[str, dict[str, list[Prediction]]] = {name: {} for name in run.data.evals}
        for row in evaluation.rows:
            path = run.folder.predictions(row.eval_set, row.name)
            found = lines[row.eval_set][row.name] = read_jsonl(path)
            if scoring:
                write_jsonl(path, with_rewards(run.data.evals[row.eval_set], found, scoring))
        method = run.config.method.name
        sets = {name: summarize(examples, lines[name], method) for name, examples in run.data.evals.items()}
        for name, examples in run.data.evals.items():
            sets[name]["overlap"] = overlap(examples, run.trained_on)
        for name, counts in cache.items():
            sets[name]["cache"] = counts
        planner_stage = _planner_stage(run)
        rest: dict[str, Any] = {
            "executor": {},
            "planner_stage": planner_stage,
            "planner_unchanged": _kept_its_start(run, planner_stage),
            "inputs": list(map(asdict, run.data.sources)),
        }
        for name, stage in run.stages.items():
            rest |= stage.results(run.summary(name)) if hasattr(stage, "results") and run.summary(name) else {}
        write_json(run.folder.results, {"format": FORMAT, "method": method, "sets": sets} | rest)
        log_results(run, self.name, sets)
        remove(run.folder.checkpoints(self.name))
        return {}


def _kept_its_start(run: Run, stage: str | None) -> bool:
    """Whether the stage that trains the planner took no step, or kept the weights of step 0."""
    summary = run.summary(stage) if stage else {}
    return summary.get("chosen_step", summary.get("steps")) == 0


def _planner_stage(run: Run) -> str | None:
    """Return the name of the stage that writes `models/planner`."""
    outputs = ((name, stage.outputs(run)) for name, stage in run.stages.items() if hasattr(stage, "outputs"))
    return next((name for name, paths in outputs if run.folder.model("planner") in paths), None)
