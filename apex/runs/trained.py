"""Using a finished run: evaluating it on any data, and asking it a question."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from apex.agents import Kit
from apex.core import Corpus, Episode, Source, Splits
from apex.core.errors import require
from apex.core.hashing import digest
from apex.runs.compose import Values, amend
from apex.runs.folder import RunFolder, fixed_settings
from apex.runs.parts import Parts
from apex.runs.pipeline import open_run, run_stages
from apex.runs.schema import validate
from apex.runs.targets import factory

_STAGES = [{"_target_": f"apex.runs.stages.{name}"} for name in ("Index", "Evaluate", "Report")]
_TRAINING_ONLY = (
    "data.train",
    "data.val",
    "planner.model",
    "executor.model",
    "planner.sft",
    "executor.sft",
    "rl",
    "reward",
    "credit",
)


def evaluate(run: Path, overrides: Sequence[str], config_dir: Path | None = None) -> RunFolder:
    """With `data.eval`, the run's own data files are not needed: its stored corpus stands in for them."""
    source, stored = _finished(run, overrides)
    given = {text.partition("=")[0].lstrip("+") for text in overrides}
    if "data.eval" in given and "data" not in given:
        overrides = ["data=files", *overrides]
    stored |= {"out": None, "stages": _STAGES, "evaluation": stored["evaluation"] | {"rows": {}}}
    values = amend(stored, overrides, config_dir)
    if "train" in values["data"]:
        values["data"] |= {"train": None, "val": None}
    config = validate(values)

    splits: Splits = factory("data", config.data)().load()
    corpus = Corpus(source.corpus)
    if splits.pooled:
        added = splits.corpus if corpus.pooled else ()
        splits = replace(splits, corpus=tuple({p.id: p for p in (*corpus, *added)}.values()), pooled=corpus.pooled)
    stages = {name: entry["key"] for name, entry in source.manifest()["stages"].items()}
    models = Source(str(source.path), "run", digest(stages, 64), len(corpus))
    splits = replace(splits, train=(), val=(), sources=(*splits.sources, models))

    default = f"runs/eval-{digest([fixed_settings(values), models.sha256], 8)}"
    folder = RunFolder(Path(config.out or default))
    require(folder.path.resolve() != source.path.resolve(), "out is the run itself; give another folder")
    with open_run(values, folder, splits, source) as opened:
        run_stages(opened)
    return folder


def ask(run: Path, question: str, overrides: Sequence[str] = (), config_dir: Path | None = None) -> Episode:
    require(question.strip(), "the question is empty; write one")
    source, stored = _finished(run, overrides)
    config = validate(amend(stored, ["runtime=inline", *overrides], config_dir))
    method = factory("method.agent", config.method.agent)()
    require(not method.needs_gold_plans, f"method={config.method.name} needs a gold plan; choose another method")
    with ExitStack() as closing:
        parts = Parts(config, source, source, closing)
        episode: Episode = method.answer([question], Kit(parts.environment(), parts.trained_planner))[0]
    return episode


def _finished(run: Path, overrides: Sequence[str]) -> tuple[RunFolder, Values]:
    for key in (text.partition("=")[0].lstrip("+") for text in overrides):
        require(
            not f"{key}.".startswith(tuple(f"{name}." for name in _TRAINING_ONLY)),
            f"{key} only acts in `apex train`; leave it out",
        )
    source = RunFolder(run)
    stored = source.config()
    for role in ("planner", "executor"):
        require(source.model(role).is_dir(), f"{source.path}: has no models/{role}; give a finished `apex train` run")
    return source, stored
