"""The warm start of a stepwise planner, on gold plans read as chains."""

from dataclasses import dataclass

import numpy as np
from pydantic import NonNegativeInt

from apex.core import Example
from apex.core.errors import require
from apex.runs.stage import Run
from apex.runs.stages.warm_start import WarmStart
from apex.runs.tuning import SftData, training_share
from apex.training.gold_chains import has_chain
from apex.training.stepwise_examples import gold_examples


def held_out_questions(run: Run) -> list[Example]:
    """Return the `warm_start_stage.held_out` questions that the warm start leaves for a later stage to sample on.

    Those with no gold plan come first, and at most half of all plans are taken.
    """
    order = np.random.default_rng(run.seed("unseen")).permutation(len(run.data.train))
    usable = [e for e in (run.data.train[i] for i in order) if e.answers and e.has_evidence]
    spare = sum(map(has_chain, run.data.train)) // (2 if run.config.planner.sft.epochs else 1)
    chosen = [*(e for e in usable if not has_chain(e)), *[e for e in usable if has_chain(e)][:spare]]
    return chosen[: run.config.warm_start_stage.get("held_out", 0)]


@dataclass(frozen=True)
class StepwiseWarmStart(WarmStart):
    """A stage that fine-tunes a stepwise planner on gold plans, read as chains of sub-questions."""

    held_out: NonNegativeInt = 0
    """The number of `held_out_questions`, which reads it from the config."""

    reads = (*WarmStart.reads, "stepwise")

    def check(self, run: Run) -> None:
        require(run.config.stepwise, "warm_start_stage is for a stepwise planner; add stepwise=t5")
        super().check(run)

    def examples(self, run: Run, start: str) -> SftData:
        config, stepwise, unseen = run.config.planner, run.config.stepwise, set(held_out_questions(run))
        assert stepwise
        usable = [example for example in run.data.train if has_chain(example) and example not in unseen]
        chosen, seed = training_share(run, self.name, usable, config.sft), run.seed(self.name)
        train, val = (
            gold_examples(split, stepwise.prompts, stepwise.lessons, stepwise.setbacks, seed)
            for split in (chosen, run.data.val)
        )
        return SftData(train, val, {"questions": len(chosen)})
