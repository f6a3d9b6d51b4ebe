"""Opening a planner's environment outside a run: from a finished run's folder, or from overrides alone."""

import logging
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from apex.config.compose import Values
from apex.config.overrides import implying_files, key_of, within
from apex.config.schema import Config, validate
from apex.config.scope import refuse_without_corpus
from apex.config.targets import factory
from apex.core import Need, Splits
from apex.core.data import EXECUTION_NEEDS, RUN_NEEDS
from apex.core.errors import require
from apex.core.hashing import digest
from apex.io.corpus import StoredCorpus
from apex.rl.environment import PlanEnvironment
from apex.rl.replies import ReplyEnvironment
from apex.rl.reply_reader import ReplyReader
from apex.runs import data, inputs
from apex.runs.corpus_cache import cached_index
from apex.runs.export_folder import open_folder
from apex.runs.folder import RunFolder
from apex.runs.implied import ROLES, configure
from apex.runs.models import starting_model
from apex.runs.plan_environment import plan_environment, reward_and_credit
from apex.runs.resources import RunResources, plan_parser
from apex.runs.stored import Models, amended, open_stored
from apex.runs.trained import with_runs_corpus

log = logging.getLogger(__name__)
_UNUSED = ("evaluation", "logging", "method", "cache")


@dataclass(frozen=True)
class EnvironmentSource:
    """All that an environment is built from, read and checked. No model is loaded yet."""

    values: Values
    config: Config
    splits: Splits
    models: Models

    @classmethod
    def read(cls, run: Path | None, overrides: Sequence[str], config_dir: Path | None) -> "EnvironmentSource":
        """Compose the config, and load its data. Given a run, they are the run's but for what is overridden."""
        overrides = implying_files(overrides) if run else overrides
        inline = [] if "runtime" in map(key_of, overrides) else ["runtime=inline"]
        if run is None:
            values = configure([*inline, *overrides], config_dir, "few_shot")
            models = Models(None, {role: starting_model(values[role]["model"], role) for role in ROLES})
            inputs.check_model_names(values, _UNUSED)
        else:
            folder = open_folder(run)
            stored, models = open_stored(folder, overrides, config_dir, "environment")
            keys = list(map(key_of, overrides))
            follows = "reward" in keys or not any(within(key, ["schedule"]) for key in keys)
            require(follows, "schedule acts on a reward that is named beside it; add reward=NAME")
            values = amended(stored, folder, [*inline, *overrides], config_dir, _UNUSED, scores=True)
        refuse_without_corpus(overrides, values["data"].get("corpus"))
        config = validate(values)
        splits: Splits = factory("data", config.data)().load()
        return cls(values, config, with_runs_corpus(splits, values, folder, stored) if run else splits, models)

    def plans_alone(self) -> PlanEnvironment:
        """Return an environment that runs nothing, and so gives only the terms that judge a plan by its text."""
        return PlanEnvironment(reward_and_credit(self.config)[0], self.splits.train, self.splits.val)

    def open(self, closing: ExitStack, cut_val: bool = True) -> tuple[PlanEnvironment, Splits]:
        """Return the environment, and the splits as training would make them. The corpus is indexed if it is needed."""
        config, run = self.config, self.models.run
        needs = reward_and_credit(config)[0].needs()
        indexed = self._indexed() if needs & RUN_NEEDS else RunFolder(Path())
        resources = RunResources(config, run or indexed, indexed, closing, self.models.named)
        val = config.val
        sizes = (val.share, val.max_questions) if cut_val and self.splits.train else (0.0, 0)
        per_file = val.per_file if sizes[1] else 0
        splits = data.prepare(self.splits, *sizes, config.seed, resources.retrieval.own_passages, per_file)
        if needs & {Need.EXECUTOR, *EXECUTION_NEEDS}:
            resources.engines.check("executor")
            resources.engines.choose_precision()
        return plan_environment(config, resources, splits.train, splits.val), splits

    @property
    def planner_model(self) -> str:
        """The hub name or the folder of the planner's model."""
        run = self.models.run
        return self.models.named.get("planner") or str(run.model("planner") if run else "")

    def for_replies(self) -> ReplyEnvironment:
        """Return the environment that scores a planner's replies as RL under this config does."""
        config = self.config
        with ExitStack() as closing:
            environment, splits = self.open(closing)
            named = {"train": splits.train, "val": splits.val, **splits.evals}
            require(any(named.values()), "there is no question to score plans for; add data.train=FILE")
            left_out = environment.reward.check([example for examples in named.values() for example in examples])
            for term, count in left_out.items():
                if count:
                    log.info(
                        "the term %s is left out for %d of %d questions", term, count, sum(map(len, named.values()))
                    )
            planner = ReplyReader(self.planner_model, config.planner, plan_parser(config))
            return ReplyEnvironment(environment, named, planner, config.rl.steps or 1, closing.pop_all())

    def _indexed(self) -> RunFolder:
        """Return a folder with the corpus and its index: the one that they came with, or one in the user's cache."""
        splits, settings = self.splits, self.values["data"]
        if splits.index:
            return RunFolder(splits.index.parent)
        files = [source.sha256 for source in splits.sources if source.role == "corpus"]
        if len(files) == 1 and not settings.get("pool"):
            return cached_index(splits.corpus, files[0], self.values)
        run = self.models.run
        joined = StoredCorpus(run.corpus).fingerprint if run and not run.is_export else None
        return cached_index(splits.corpus, digest([settings, [s.sha256 for s in splits.sources], joined]), self.values)


def load_environment(run: Path | None, overrides: Sequence[str], config_dir: Path | None) -> ReplyEnvironment:
    """Return the environment that scores a planner's replies as RL under this config does."""
    return EnvironmentSource.read(run, overrides, config_dir).for_replies()
