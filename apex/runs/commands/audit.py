"""`apex audit`: from a config to the questions, the reward and, if a trained run is given, its executor."""

import logging
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from random import Random
from typing import Any

from apex.analysis.audit.scores import audit, read_rewordings, variants
from apex.analysis.audit.wording import Templates
from apex.config.compose import Values, compose, without_cluster
from apex.config.overrides import choices, implying_files
from apex.config.schema import own_sections, validate
from apex.config.targets import factory
from apex.config.trust import TRAINING_PARTS, amend_stored
from apex.core import Environment, Example, Reward, Splits
from apex.core.errors import require
from apex.core.evidence import EvidenceFinder
from apex.core.progress import progress
from apex.io.corpus import StoredCorpus
from apex.runs.folder import RunFolder
from apex.runs.resources import RunResources

log = logging.getLogger(__name__)


def audit_reward(
    overrides: Sequence[str],
    run: Path | None = None,
    rewordings: Templates | Path = "all",
    limit: int = 0,
    config_dir: Path | None = None,
) -> dict[str, Any]:
    """Audit the config's reward on the training questions, or else those of eval. `limit` draws a sample."""
    values = _values(overrides, run, config_dir)
    config = validate(values)
    splits: Splits = factory("data", config.data)().load()
    everything = splits.train or [example for examples in splits.evals.values() for example in examples]
    require(everything, "there is no question to audit; add data.train=FILE")
    examples = [example for example in everything if example.plan]
    require(examples, "the audit damages gold plans, and this data has none; give data with plans, such as MuSiQue")
    encoding = config.data.get("encoding")
    wording = read_rewordings(rewordings, examples, encoding) if isinstance(rewordings, Path) else rewordings
    if not isinstance(wording, str):
        examples = [example for example in examples if example.id in wording]
    if 0 < limit < len(examples):
        examples = Random(config.seed).sample(examples, limit)
    reward: Reward = factory("reward", config.reward)()
    with ExitStack() as closing:
        environment: Environment | None = None
        if run:
            source = RunFolder(run)
            examples = _located(examples, StoredCorpus(source.corpus))
            environment = RunResources(config, source, source, closing).environment()
            reward.check(examples)
        else:
            require(
                any(reward.judges(replace(example, has_evidence=False)) for example in examples),
                "every term of this reward needs its plans to be run; add run=DIR, a trained run whose executor can",
            )
        split = "training" if splits.train else "eval"
        log.info("auditing on %d of %d %s questions", len(examples), len(everything), split)
        with progress("audit") as report:
            return audit(reward, examples, variants(examples, wording, config.seed), environment, report)


def _values(overrides: Sequence[str], run: Path | None, config_dir: Path | None) -> Values:
    swept = [text for text in overrides if len(choices(text)) > 1]
    require(not swept, f"{' '.join(swept)}: an audit takes one value of each key; run one audit for each")
    overrides = implying_files(overrides)
    if run is None:
        return compose(overrides, config_dir)
    unused = {*TRAINING_PARTS, "stages", "teacher", "logging", "evaluation", "method", "cache"}
    stored = without_cluster(RunFolder(run).config())
    stored = {name: node for name, node in stored.items() if name not in own_sections(stored)}
    return amend_stored(stored, run, overrides, config_dir, unused - {"reward", "schedule"})


def _located(examples: Sequence[Example], corpus: StoredCorpus) -> list[Example]:
    return list(map(EvidenceFinder(corpus, examples, corpus.pooled).locate, examples))
