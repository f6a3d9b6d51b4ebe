"""The warm start of a stepwise planner, and the replanner's SFT. Both learn from gold plans read as chains."""

from pathlib import Path
from typing import Any

import numpy as np

from apex.agents.plan_format import PlanFormat
from apex.core import Example
from apex.core.errors import require
from apex.core.hashing import derive_seed
from apex.models.text import TextCodec
from apex.runs.pipeline import Run
from apex.runs.stages.supervised import Lessons, WarmStart, share, tune
from apex.runs.targets import factory
from apex.training.chain_lessons import gold_lessons, replanning_lessons
from apex.training.gold_chains import has_chain


def unseen_questions(run: Run) -> list[Example]:
    """Those that CoRAG samples chains for, and that the warm start is kept from. The ones with no gold plan come
    first, and at most half of all plans are taken."""
    if not run.config.chains:
        return []
    order = np.random.default_rng(derive_seed(run.config.seed, "unseen")).permutation(len(run.data.train))
    usable = [e for e in (run.data.train[i] for i in order) if e.answers and e.has_evidence]
    spare = sum(map(has_chain, run.data.train)) // (2 if run.config.planner.sft.epochs else 1)
    chosen = [*(e for e in usable if not has_chain(e)), *[e for e in usable if has_chain(e)][:spare]]
    return chosen[: run.config.chains.questions]


class StepwiseWarmStart(WarmStart):
    reads = (*WarmStart.reads, "stepwise", "chains.questions")

    def check(self, run: Run) -> None:
        require(run.config.stepwise, "warm_start_stage is for a stepwise planner; add stepwise=t5")
        super().check(run)

    def lessons(self, run: Run, start: str) -> Lessons:
        config, stepwise, unseen = run.config.planner, run.config.stepwise, set(unseen_questions(run))
        assert stepwise
        train = share(run, self.name, [e for e in run.data.train if has_chain(e) and e not in unseen], config.sft)
        seed = derive_seed(run.config.seed, self.name)
        shown, val = (
            gold_lessons(split, stepwise.prompts, stepwise.lessons, stepwise.setbacks, seed)
            for split in (train, run.data.val)
        )
        return Lessons(shown, val, {"questions": len(train)})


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
