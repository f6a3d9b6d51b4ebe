"""Train the decision model on labels from gold data, calibrate it on val, and measure it on eval."""

import logging
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from random import Random
from typing import Any, cast

from transformers import AutoConfig

from apex.agents import Decider
from apex.agents.choosing import NO, YES, log_odds
from apex.agents.decider import Decision
from apex.analysis.audit.wording import reworded, with_wrong_relation
from apex.core import Example, ScoringEngine
from apex.core.errors import require
from apex.core.hashing import derive_seed
from apex.models.loading import pretrained
from apex.models.text import TextCodec
from apex.runs.parts import starting_model
from apex.runs.pipeline import Run
from apex.runs.tuning import eval_questions, fixed_sample, share, tune
from apex.training import Demonstration
from apex.training.calibration import platt, quality
from apex.training.decisions import DecisionLabels, Labelled, Wording
from apex.training.gold_chains import has_chain
from apex.training.trajectories import teaches_executor

log = logging.getLogger(__name__)
WORDING = Wording(lambda step, random: reworded(step, "all", random), with_wrong_relation)


class DeciderSft:
    name = "decider"
    reads = ("decider", "val", "seed", "index")

    def applies(self, run: Run) -> bool:
        return run.config.decider is not None

    def check(self, run: Run) -> None:
        config = run.config.decider
        assert config
        pretrained(AutoConfig, starting_model(config.model, self.name))
        taught = not config.sft.epochs or any(map(has_chain, run.data.train))
        require(taught, "decider needs gold plans with sub-answers in data.train; `apex label` can make some")

    def outputs(self, run: Run) -> list[Path]:
        return [run.folder.model(self.name)]

    def run(self, run: Run) -> dict[str, Any]:
        config, folder = run.config.decider, run.folder.model(self.name)
        assert config
        start = starting_model(config.model, self.name)
        labels = partial(self._labels, run, TextCodec.load(start))
        chosen = share(run, self.name, list(filter(has_chain, run.data.train)), config.sft)
        train, val = labels(chosen, pool=run.data.train), labels(run.data.val)
        random = Random(derive_seed(run.config.seed, self.name, "cases"))
        for decision, own in train.items():
            if 0 < config.cases < len(own):
                train[decision] = random.sample(own, config.cases)
            if config.sft.epochs and not train[decision]:
                log.warning("decider: no training question has labels for `%s`, so that is not trained", decision)
            if len({yes for _, yes in val[decision]}) < 2:
                log.warning("decider: val has too few labels for `%s`, so that is not calibrated", decision)
        shown = [[Demonstration(p, YES if yes else NO) for own in s.values() for p, yes in own] for s in (train, val)]
        summary = tune(run, self.name, start, self.name, shown[0], shown[1], config.sft)

        engine = cast(ScoringEngine, run.parts.small_engine(str(folder)))
        lines = {decision: platt(*_judged(engine, cases)) for decision, cases in val.items()}
        Decider(engine, config.prompts, lines).save(folder)
        checked = labels(fixed_sample(list(filter(has_chain, eval_questions(run))), config.check_questions), 0)
        found = {decision: quality(*_judged(engine, own), lines[decision]) for decision, own in checked.items() if own}
        return summary | {"labels": {decision: len(own) for decision, own in train.items()}, "eval": found}

    def _labels(
        self,
        run: Run,
        codec: TextCodec,
        examples: Sequence[Example],
        seed: int | None = None,
        pool: Sequence[Example] = (),
    ) -> dict[Decision, Labelled]:
        config = run.config.decider
        assert config
        seed = derive_seed(run.config.seed, self.name) if seed is None else seed
        labels, grounded = (
            DecisionLabels(config.prompts, codec, WORDING, seed),
            list(filter(teaches_executor, examples)),
        )
        found = labels.on_passages(grounded, run.parts.retriever(), config.negatives, config.passages)
        return found | labels.on_chains(examples, pool)


def _judged(engine: ScoringEngine, cases: Labelled) -> tuple[list[float], list[bool]]:
    return [odds for odds, _ in log_odds(engine, [prompt for prompt, _ in cases])], [yes for _, yes in cases]
