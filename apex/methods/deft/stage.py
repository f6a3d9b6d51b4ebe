"""The stage that trains DeFT-RAG's decision model on labels from gold data."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from random import Random
from typing import Any

from pydantic import NonNegativeInt, PositiveInt
from transformers import AutoConfig

from apex.agents.choosing import NO, YES, log_odds
from apex.analysis.audit.wording import reworded, with_wrong_relation
from apex.core import Example, ScoringEngine
from apex.core.errors import require
from apex.methods.deft.calibration import platt, quality
from apex.methods.deft.decider import Decider, DeciderPrompts, Decision
from apex.methods.deft.labels import DecisionLabels, Labelled, Wording
from apex.models.loading import pretrained
from apex.models.text import TextCodec
from apex.runs.stages import ModelStage, Run, eval_questions, fine_tune, fixed_sample, starting_model, training_share
from apex.training import Demonstration, SftSettings
from apex.training.gold_chains import has_chain

log = logging.getLogger(__name__)
WORDING = Wording(lambda step, random: reworded(step, "all", random), with_wrong_relation)


@dataclass(frozen=True)
class DeciderSft(ModelStage):
    """The `decider` section: a stage that trains the decision model, calibrates it on val, and measures it on eval."""

    model: str
    prompts: DeciderPrompts
    negatives: PositiveInt
    passages: PositiveInt
    cases: NonNegativeInt
    check_questions: NonNegativeInt
    sft: SftSettings

    name = "decider"
    reads = ("decider", "val", "seed", "index")

    def check(self, run: Run) -> None:
        pretrained(AutoConfig, starting_model(self.model, self.name))
        taught = not self.sft.epochs or any(map(has_chain, run.data.train))
        require(taught, "decider needs gold plans with sub-answers in data.train; `apex label` can make some")

    def run(self, run: Run) -> dict[str, Any]:
        folder = run.folder.model(self.name)
        start = starting_model(self.model, self.name)
        labels = partial(self._labels, run, TextCodec.load(start))
        chosen = training_share(run, self.name, list(filter(has_chain, run.data.train)), self.sft)
        train, val = labels(chosen, pool=run.data.train), labels(run.data.val)
        random = Random(run.seed(self.name, "cases"))
        for decision, own in train.items():
            if 0 < self.cases < len(own):
                train[decision] = random.sample(own, self.cases)
            if self.sft.epochs and not train[decision]:
                log.warning("decider: no training question has labels for `%s`, so that is not trained", decision)
            if len({yes for _, yes in val[decision]}) < 2:
                log.warning("decider: val has too few labels for `%s`, so that is not calibrated", decision)
        summary = fine_tune(run, self.name, start, self.name, _sft_examples(train), _sft_examples(val), self.sft)

        engine = run.resources.scoring_engine(folder)
        calibration = {decision: platt(*_judged(engine, cases)) for decision, cases in val.items()}
        Decider(engine, self.prompts, calibration).save(folder)
        checked = labels(fixed_sample(list(filter(has_chain, eval_questions(run))), self.check_questions), 0)
        found = {name: quality(*_judged(engine, own), calibration[name]) for name, own in checked.items() if own}
        return summary | {"labels": {decision: len(own) for decision, own in train.items()}, "eval": found}

    def results(self, summary: dict[str, Any]) -> dict[str, Any]:
        """Return its part of `results.json`."""
        return {"decider": summary["eval"]} if summary["eval"] else {}

    def _labels(
        self,
        run: Run,
        codec: TextCodec,
        examples: Sequence[Example],
        seed: int | None = None,
        pool: Sequence[Example] = (),
    ) -> dict[Decision, Labelled]:
        seed = run.seed(self.name) if seed is None else seed
        labels = DecisionLabels(self.prompts, codec, WORDING, seed)
        found = labels.on_passages(examples, run.resources.retriever(), self.negatives, self.passages)
        return found | labels.on_chains(examples, pool)


def _sft_examples(labels: dict[Decision, Labelled]) -> list[Demonstration]:
    return [Demonstration(prompt, YES if yes else NO) for cases in labels.values() for prompt, yes in cases]


def _judged(engine: ScoringEngine, cases: Labelled) -> tuple[list[float], list[bool]]:
    return [odds for odds, _ in log_odds(engine, [prompt for prompt, _ in cases])], [yes for _, yes in cases]
