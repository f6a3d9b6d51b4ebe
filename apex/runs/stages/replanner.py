"""The replanner's SFT, on gold plans that are cut where a step is said to have failed."""

from pathlib import Path
from typing import Any

from apex.agents.plan_format import PlanFormat
from apex.core.hashing import derive_seed
from apex.models.text import TextCodec
from apex.runs.pipeline import Run
from apex.runs.targets import factory
from apex.runs.tuning import share, tune
from apex.training.chain_lessons import replanning_lessons
from apex.training.gold_chains import has_chain


class ReplannerSft:
    """From the trained planner, which stays as it is, so that `replan` and `planner` begin with the same plans."""

    name = "replanner"
    reads = ("replanner", "planner", "seed", "rl", "more_sft")

    def applies(self, run: Run) -> bool:
        agents = [run.config.method.agent, *(row.agent for row in run.config.evaluation.rows.values() if row)]
        return any("replanner" in getattr(factory("method.agent", agent).target, "uses", ()) for agent in agents)

    def check(self, run: Run) -> None:
        """With no gold plans, the planner is kept as it is."""

    def outputs(self, run: Run) -> list[Path]:
        return [run.folder.model(self.name)]

    def run(self, run: Run) -> dict[str, Any]:
        config, start = run.config.replanner, str(run.parts.trained("planner"))
        spelling = PlanFormat.suiting(TextCodec.load(start), run.config.planner.max_steps)
        train = share(run, self.name, list(filter(has_chain, run.data.train)), config.sft)
        seed = derive_seed(run.config.seed, self.name)
        shown, val = (replanning_lessons(split, config.prompt, spelling, seed) for split in (train, run.data.val))
        return {"questions": len(train)} | tune(run, self.name, start, self.name, shown, val, config.sft)
