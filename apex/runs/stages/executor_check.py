"""The stage that measures what fine-tuning did for the executor."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache, partial
from statistics import fmean
from typing import Any

from apex.agents import SearchExecutor
from apex.core import Reply, token_f1
from apex.core.progress import progress
from apex.core.solving import solve
from apex.runs.models import starting_model
from apex.runs.stage import CheckStage, Run
from apex.runs.tuning import eval_questions, fixed_sample
from apex.training.trajectories import GoldTask, gold_tasks


class ExecutorCheck(CheckStage):
    """A stage that measures the executor on gold steps of eval, before and after its fine-tuning."""

    name = "executor_check"
    reads = ("executor", "engine")

    def results(self, summary: dict[str, Any]) -> dict[str, Any]:
        """Return its part of `results.json`."""
        return {"executor": summary}

    def run(self, run: Run) -> dict[str, Any]:
        config = run.config.executor
        tasks = fixed_sample(gold_tasks(eval_questions(run)), config.check_steps)
        if not tasks or not run.summary("executor").get("steps"):
            return {}
        # An untuned model does not know when to decline, so it is also measured where it need not.
        one_search = [replace(gold, task=replace(gold.task, passages=config.passages)) for gold in tasks]
        base = starting_model(config.model, "executor")
        arms = {
            "before_one_search": (base, one_search),
            "before": (base, tasks),
            "after": (str(run.resources.trained("executor")), tasks),
        }
        summary: dict[str, Any] = {"steps": len(tasks)}
        retriever = run.resources.retriever()
        engine = lru_cache(1)(partial(run.resources.engines.open, run.resources.engines.executor))
        with progress(self.name) as report:
            report(0, len(arms), "")
            for done, (arm, (model, steps)) in enumerate(arms.items(), 1):
                executor = SearchExecutor(engine(model), config)
                search = partial(executor.search, retriever=retriever)
                summary[arm] = _measure(steps, solve([gold.task for gold in steps], executor.recall, search))
                report(done, len(arms), f"{arm} f1 {summary[arm]['f1']:.3f}")
        return summary


def _measure(golds: Sequence[GoldTask], replies: Sequence[Reply]) -> dict[str, Any]:
    """Return F1, the misses (first searches without the evidence), and how many a second search recovered."""
    pairs = list(zip(golds, replies, strict=True))
    misses = [(gold, r) for gold, r in pairs if gold.evidence and r.rounds and not gold.found_in(r.rounds[0].passages)]
    recovered = sum(len(reply.rounds) > 1 and gold.found_in(reply.rounds[1].passages) for gold, reply in misses)
    return {
        "f1": fmean(token_f1(reply.answer or "", [gold.answer]) for gold, reply in pairs),
        "misses": len(misses),
        "recovered": recovered,
        "recovered_share": recovered / len(misses) if misses else None,
    }
