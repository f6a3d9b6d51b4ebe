"""The two stages that answer the eval sets: the baselines before the planner's training, and the rest after it."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from apex.analysis.metrics import summarize
from apex.analysis.predictions import Prediction, with_rewards
from apex.core.storage import read_jsonl, remove, write_json, write_jsonl
from apex.runs.data import overlap
from apex.runs.evaluation import Evaluation, progress_file
from apex.runs.folder import FORMAT
from apex.runs.loggers import log_results
from apex.runs.pipeline import Run
from apex.runs.targets import factory

_LATER_STAGES = ("rl", "more_sft", "chain_sft", "prm_check", "dpo", "replanner", "decider", "ranker", "ranker_check")


class Baselines:
    name = "baselines"
    reads = (
        "evaluation",
        "method",
        "engine",
        "planner_engine",
        "environment",
        "index",
        "warm_start",
        "stepwise",
        "executor",
        "controller",
    )

    def check(self, run: Run) -> None:
        Evaluation(run).check()

    def outputs(self, run: Run) -> list[Path]:
        paths = [run.folder.predictions(row.eval_set, row.name) for row in Evaluation(run).rows if row.is_baseline]
        return [*paths, progress_file(run, self.name)]

    def run(self, run: Run) -> dict[str, Any]:
        evaluation, executor = Evaluation(run), "warm_start" if run.config.credit.joint else "executor"
        evaluation.predict([row for row in evaluation.rows if row.is_baseline], self.name, executor=executor)
        return {}


class Evaluate:
    name = "evaluate"
    reads = (*Baselines.reads, "baselines", "executor_check", "reward", "seed", "cache", "sieves", *_LATER_STAGES)

    def check(self, run: Run) -> None:
        Evaluation(run).check()

    def run(self, run: Run) -> dict[str, Any]:
        evaluation = Evaluation(run)
        rows = [row for row in evaluation.rows if not (row.is_baseline and Baselines.name in run.keys)]
        # Joint RL has changed the executor, so what the baselines' remembered no longer holds.
        cache = evaluation.predict(rows, self.name, after="" if run.config.credit.joint else Baselines.name)
        reward = factory("reward", run.config.reward)() if run.config.evaluation.rewards else None
        lines: dict[str, dict[str, list[Prediction]]] = {name: {} for name in run.data.evals}
        for row in evaluation.rows:
            path = run.folder.predictions(row.eval_set, row.name)
            found = lines[row.eval_set][row.name] = read_jsonl(path)
            if reward:
                write_jsonl(path, with_rewards(run.data.evals[row.eval_set], found, reward))
        method = run.config.method.name
        sets = {name: summarize(examples, lines[name], method) for name, examples in run.data.evals.items()}
        for name, examples in run.data.evals.items():
            sets[name]["overlap"] = overlap(examples, run.trained_on)
        for name, counts in cache.items():
            sets[name]["cache"] = counts
        rest = {"executor": run.summary("executor_check"), "inputs": list(map(asdict, run.data.sources))}
        checks = {"decider": run.summary("decider").get("eval"), "rerankers": run.summary("ranker_check")}
        checks["prm"] = run.summary("prm_check")
        rest |= {name: found for name, found in checks.items() if found}
        write_json(run.folder.results, {"format": FORMAT, "method": method, "sets": sets} | rest)
        log_results(run, self.name, sets)
        remove(run.folder.checkpoints(self.name))
        return {}
