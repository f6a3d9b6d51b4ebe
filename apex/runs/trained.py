"""Using a finished run: evaluating it on any data, labelling data with it, and asking it a question."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import yaml

from apex.core import Corpus, Episode, Source, Splits
from apex.core.corpus import Extended
from apex.core.errors import require
from apex.core.hashing import digest
from apex.runs.caching import Caching
from apex.runs.compose import CONF, Values, amend, compose, flatten, without_cluster
from apex.runs.data import check_length
from apex.runs.folder import RunFolder, result_settings
from apex.runs.kits import Kits
from apex.runs.overrides import implying_files, key_of, quote
from apex.runs.parts import Parts
from apex.runs.pipeline import open_run, run_stages
from apex.runs.schema import validate
from apex.runs.stored_config import TRAINING_PARTS, amend_stored
from apex.runs.targets import factory

_TRAINING_ONLY = (
    "data.train",
    "data.val",
    "data.weights",
    "planner.model",
    "executor.model",
    "planner.sft",
    "executor.sft",
    "rl",
    "reward",
    "schedule",
    "algorithm",
    "credit",
    "chains",
    "prm",
    "prm_judge",
    "tree",
    "dpo",
    "decider",
    "ranking",
    "replanner.sft",
)
LINKS = {
    "executor.single_shot_passages": "${times:${.passages},${.max_rounds}}",
    "stepwise.max_steps": "${planner.max_steps}",
    "stepwise.max_passage_tokens": "${executor.max_passage_tokens}",
    "method.agent.passages": "${executor.single_shot_passages}",
    "retriever.seed": "${seed}",
}
"""The keys that follow others in `conf/`, and that answering reads. A stored config has only their values."""


def evaluate(run: Path, overrides: Sequence[str], config_dir: Path | None = None) -> RunFolder:
    """With `data.eval`, the run's own data files are not needed: its stored corpus stands in for them."""
    return _apply(run, overrides, config_dir, "eval", [_stage("Index"), _stage("Evaluate"), _stage("Report")])


def label(run: Path, file: str, overrides: Sequence[str], config_dir: Path | None = None) -> RunFolder:
    own = [text for text in overrides if key_of(text).startswith("label.")]
    stage = amend({"label": yaml.safe_load((CONF / "label.yaml").read_text(encoding="utf-8"))}, own)["label"]
    factory("label", stage)()
    rest = [*(text for text in overrides if text not in own), f"data.eval={quote(file)}"]
    return _apply(run, rest, config_dir, "label", [_stage("Index"), stage])


def _stage(name: str) -> Values:
    return {"_target_": f"apex.runs.stages.{name}"}


def _apply(run: Path, overrides: Sequence[str], config_dir: Path | None, name: str, stages: list[Values]) -> RunFolder:
    """The stages, with the run's models, on eval data alone."""
    source, stored = _finished(run, overrides)
    if "data" not in map(key_of, overrides):  # New files are read as the run's own were.
        mapping = stored["data"].get("fields") or {}
        overrides = [
            *(f"data.fields.{field}={path}" for field, path in mapping.items() if field.isidentifier()),
            *overrides,
        ]
    overrides = implying_files(overrides)
    given = set(map(key_of, overrides))
    stored |= {"out": None, "stages": stages, "evaluation": stored["evaluation"] | {"rows": {}, "rewards": False}}
    stored["logging"]["wandb"] = stored["teacher"] = stored["prm_judge"] = None
    values = _amended(stored, source, overrides, config_dir)
    reads_files = values["data"]["_target_"] == compose(["data=files"])["data"]["_target_"]
    if reads_files:
        values["data"] |= {"train": None, "val": None, "weights": None}
    if "data" in given and "evaluation.plans_only" not in given:
        values["evaluation"]["plans_only"] = []  # It named the run's own sets.
    config = validate(values)

    splits: Splits = factory("data", config.data)().load()
    corpus = Corpus(source.corpus)
    if reads_files and splits.pooled:  # Any other data set brings its whole corpus.
        splits = _joined(splits, corpus, values["data"].get("pool", False))
    if isinstance(splits.corpus, Corpus) and splits.corpus.folder == corpus.folder:
        splits = replace(splits, index=source.index if values["retriever"] == stored["retriever"] else None)
    keys = {stage: entry["key"] for stage, entry in source.manifest()["stages"].items()}
    models = Source(str(source.path), "run", digest(keys, 64), len(corpus))
    splits = replace(splits, train=(), val=(), sources=(*splits.sources, models))

    default = f"runs/{name}-{digest([result_settings(values), models.name, models.sha256], 8)}"
    folder = RunFolder(Path(config.out or default))
    require(folder.path.resolve() != source.path.resolve(), "out is the run itself; give another folder")
    with open_run(values, folder, splits, source, source.trained_keys()) as opened:
        run_stages(opened)
    return folder


def _joined(splits: Splits, stored: Corpus, pool: bool) -> Splits:
    """With the run's corpus, to which the questions' passages are added if it was pooled, or `pool` says so."""
    added = [p for p in splits.corpus if not stored.sharing("id", p)] if stored.pooled or pool else []
    return replace(splits, corpus=Extended(stored, added) if added else stored, pooled=stored.pooled)


def ask(run: Path, question: str, overrides: Sequence[str] = (), config_dir: Path | None = None) -> Episode:
    require(question.strip(), "the question is empty; write one")
    check_length(question, "the question")
    source, stored = _finished(run, overrides)
    unused = ("data", "evaluation", "teacher", "prm_judge", "logging")
    config = validate(_amended(stored, source, ["runtime=inline", *overrides], config_dir, unused))
    method = factory("method.agent", config.method.agent)()
    require(not method.needs_gold_plans, f"method={config.method.name} needs a gold plan; choose another method")
    with ExitStack() as closing:
        parts = Parts(config, source, source, closing)
        kits, caching, sieve = Kits(config, parts), Caching(config, parts), config.method.sieve
        kits.check(config.method.name, method, sieve)
        caching.check(False)
        environment = caching.around(kits.sifted(parts.environment(), sieve), sieve, audit=False)
        episode: Episode = method.answer([question], kits.kit(environment))[0]
    return episode


def _finished(run: Path, overrides: Sequence[str]) -> tuple[RunFolder, Values]:
    for key in map(key_of, overrides):
        require(
            key not in ("planner", "executor", "stepwise"),
            f"{key}= would replace the prompts it was trained on; leave it out",
        )
        require(
            not f"{key}.".startswith(tuple(f"{name}." for name in _TRAINING_ONLY)),
            f"{key} only acts in `apex train`; leave it out",
        )
    source = RunFolder(run)
    stored = source.config()
    require(source.model("planner").is_dir(), f"{source.path}: has no models/planner; give a finished `apex train` run")
    return source, stored


def _amended(
    stored: Values, source: RunFolder, overrides: Sequence[str], config_dir: Path | None, unused: Collection[str] = ()
) -> Values:
    """The config that `apex train` would have had under these overrides too."""
    own = f"method={stored['method']['name']}"  # Naming the run's own method keeps the settings that it ran with.
    overrides = [text for text in overrides if text != own]
    overrides = [*_links(stored, set(map(key_of, overrides))), *overrides]
    scores = any(key_of(text) in ("evaluation", "evaluation.rewards") for text in overrides)  # That builds the reward.
    unused = {*TRAINING_PARTS, "stages", *unused} - ({"reward"} if scores else set())
    return amend_stored(without_cluster(stored), source.path, overrides, config_dir, unused)


def _links(stored: Values, given: set[str]) -> Iterator[str]:
    """An override for each of `LINKS` that the run did not set by hand, and whose section is not replaced."""
    flat = dict(flatten(stored))
    for key, link in LINKS.items():
        applies = key in flat and key.partition(".")[0] not in given
        if applies and dict(flatten(amend(stored, [f"{key}={link}"])))[key] == flat[key]:
            yield f"{key}={link}"
