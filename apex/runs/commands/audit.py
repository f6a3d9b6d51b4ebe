"""`apex audit`: from a config to the questions, the reward and, if a trained run is given, its executor."""

import logging
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from random import Random
from typing import Any

from apex.analysis.audit.scores import audit, read_rewordings, variants
from apex.analysis.audit.wording import Templates
from apex.config.overrides import choices, key_of
from apex.core.errors import require
from apex.core.progress import progress
from apex.runs.open_environment import EnvironmentSource

log = logging.getLogger(__name__)


def audit_reward(
    overrides: Sequence[str],
    run: Path | None = None,
    rewordings: Templates | Path = "all",
    limit: int = 0,
    config_dir: Path | None = None,
) -> dict[str, Any]:
    """Audit the config's reward on the training questions, or else those of eval. `limit` draws a sample.

    Plans are run only if there is a run, or an executor is named.
    """
    swept = [text for text in overrides if len(choices(text)) > 1]
    require(not swept, f"{' '.join(swept)}: an audit takes one value of each key; run one audit for each")
    source = EnvironmentSource.read(run, overrides, config_dir)
    config, splits = source.config, source.splits
    with ExitStack() as closing:
        runs_plans = run or {"executor.model", "engine.url"} & {*map(key_of, overrides)}
        environment, splits = source.open(closing, cut_val=False) if runs_plans else (source.plans_alone(), splits)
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
        require(
            runs_plans or any(environment.reward.judges(example, plan_only=True) for example in examples),
            "every term of this reward needs its plans to be run; add run=DIR, a trained run whose executor can",
        )
        environment.reward.check(examples)
        split = "training" if splits.train else "eval"
        log.info("auditing on %d of %d %s questions", len(examples), len(everything), split)
        with progress("audit") as report:
            return audit(environment, examples, variants(examples, wording, config.seed), report)
