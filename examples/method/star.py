"""Self-training in the place of RL: sample plans, keep one that reaches the gold answer, and fine-tune on those.

This is the idea of STaR (arXiv 2203.14465), applied to plans. It needs answers, and no gold plans.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from apex.agents import execute
from apex.core import Example, Plan, strict_f1
from apex.runs.stages import ModelStage, Run, fine_tune, plan_demonstrations, resumable_batches, training_share
from apex.training import SftSettings


@dataclass(frozen=True)
class SelfTraining(ModelStage):
    """A stage whose fields are its config section."""

    samples: int
    temperature: float
    min_f1: float
    sft: SftSettings

    name = "star"
    role = "planner"  # It writes models/planner,
    replaces = ("rl",)  # which RL would have written.
    reads = ("planner", "planner_engine", "environment", "seed", "warm_start", "executor")

    def run(self, run: Run) -> dict[str, Any]:
        def best_plans(start: int, batch: Sequence[Example]) -> Iterator[dict[str, Any]]:
            questions, seed = [example.question for example in batch], run.seed(self.name, start)
            plans = run.resources.planner("warm_start").plan(questions, self.samples, self.temperature, seed)
            episodes = execute(run.resources.environment(), plans)
            for position, example in enumerate(batch):
                own = episodes[position * self.samples : (position + 1) * self.samples]
                scored = [(strict_f1(e.answer, example.answers), e.plan.steps) for e in own if e.plan]
                f1, steps = max(scored, key=lambda pair: (pair[0], -len(pair[1])), default=(0.0, ()))
                yield {"plan": steps if f1 >= self.min_f1 else ()}

        examples = training_share(run, self.name, [e for e in run.data.train if e.answers], self.sft)
        folder = run.folder.checkpoints(self.name) / "plans"
        lines, kept = resumable_batches(folder, "sampling", examples, 32, best_plans, ("plan", "have a plan"))
        solved = [replace(e, plan=Plan(line["plan"])) for e, line in zip(examples, lines, strict=True) if line["plan"]]
        start = str(run.resources.trained("warm_start"))
        summary = fine_tune(run, self.name, start, self.role, plan_demonstrations(run, start, solved), [], self.sft)
        return {"questions": len(examples), "solved": kept} | summary
