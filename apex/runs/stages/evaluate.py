"""The two stages that answer the eval sets: the baselines before the planner's training, and the rest after it."""

from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import Any

from apex.analysis.metrics import summarize
from apex.analysis.predictions import with_rewards
from apex.core.storage import read_jsonl, remove, write_json, write_jsonl
from apex.runs.evaluation import Evaluation, progress_file
from apex.runs.folder import FORMAT
from apex.runs.loggers import wandb_logger
from apex.runs.pipeline import Run
from apex.runs.targets import factory


class Baselines:
    name = "baselines"
    reads = ("evaluation", "method", "engine", "environment", "index", "warm_start", "executor")

    def check(self, run: Run) -> None:
        Evaluation(run).check()

    def outputs(self, run: Run) -> list[Path]:
        paths = [run.folder.predictions(row.eval_set, row.name) for row in Evaluation(run).rows if row.is_baseline]
        return [*paths, progress_file(run, self.name)]

    def run(self, run: Run) -> dict[str, Any]:
        evaluation = Evaluation(run)
        evaluation.predict([row for row in evaluation.rows if row.is_baseline], self.name)
        return {}


class Evaluate:
    name = "evaluate"
    reads = (*Baselines.reads, "baselines", "executor_check", "reward", "rl", "more_sft")

    def check(self, run: Run) -> None:
        Evaluation(run).check()

    def run(self, run: Run) -> dict[str, Any]:
        evaluation = Evaluation(run)
        rows = [row for row in evaluation.rows if not (row.is_baseline and Baselines.name in run.keys)]
        evaluation.predict(rows, self.name, after=Baselines.name)
        reward = factory("reward", run.config.reward)() if run.config.evaluation.rewards else None
        sets = {}
        for name, examples in run.data.evals.items():
            paths = {
                row.name: run.folder.predictions(name, row.name) for row in evaluation.rows if row.eval_set == name
            }
            lines = {row: read_jsonl(path) for row, path in paths.items()}
            for row, path in paths.items() if reward else ():
                write_jsonl(path, with_rewards(examples, lines[row], reward))
            sets[name] = summarize(examples, lines, run.config.method.name)
        header = {"format": FORMAT, "method": run.config.method.name}
        inputs = [asdict(source) for source in run.data.sources]
        write_json(
            run.folder.results, header | {"sets": sets, "executor": run.summary("executor_check"), "inputs": inputs}
        )
        remove(run.folder.checkpoints(self.name))
        if run.config.logging.wandb is not None:
            rows_ = {f"{name}/{row}": found for name in sets for row, found in sets[name]["rows"].items()}
            scores = {f"{row}/{k}": v for row, found in rows_.items() for k, v in found.items() if isinstance(v, float)}
            with ExitStack() as closing:
                wandb_logger(run, self.name, closing)(0, scores)
        return {}
