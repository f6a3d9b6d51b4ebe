"""The warm start of a stepwise planner, on gold plans read as chains."""

import numpy as np

from apex.core import Example
from apex.core.errors import require
from apex.core.hashing import derive_seed
from apex.runs.pipeline import Run
from apex.runs.stages.warm_start import WarmStart
from apex.runs.tuning import Lessons, share
from apex.training.chain_lessons import gold_lessons
from apex.training.gold_chains import has_chain


def unseen_questions(run: Run) -> list[Example]:
    """Those that CoRAG samples chains for, or PRO-Step trees, and that the warm start and the PRM are kept from. The
    ones with no gold plan come first, and at most half of all plans are taken."""
    if not (sampling := run.config.chains or run.config.tree):
        return []
    order = np.random.default_rng(derive_seed(run.config.seed, "unseen")).permutation(len(run.data.train))
    usable = [e for e in (run.data.train[i] for i in order) if e.answers and e.has_evidence]
    spare = sum(map(has_chain, run.data.train)) // (2 if run.config.planner.sft.epochs else 1)
    chosen = [*(e for e in usable if not has_chain(e)), *[e for e in usable if has_chain(e)][:spare]]
    return chosen[: sampling.questions]


class StepwiseWarmStart(WarmStart):
    reads = (*WarmStart.reads, "stepwise", "chains.questions", "tree.questions")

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
