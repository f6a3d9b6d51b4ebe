"""Using a finished run on a data set: evaluating it there, or labelling the data with it."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import yaml

from apex.config.compose import CONF, Values, amend, compose
from apex.config.overrides import implying_files, key_of, quote
from apex.config.schema import validate
from apex.config.scope import Command, refuse_without_corpus
from apex.config.targets import factory
from apex.core import Splits
from apex.core.corpus import ExtendedPassages
from apex.core.errors import require
from apex.core.hashing import digest
from apex.io.corpus import StoredCorpus
from apex.runs.corpus_cache import READING, cached_index
from apex.runs.export_folder import open_folder
from apex.runs.folder import RunFolder, result_settings
from apex.runs.implied import ROLES
from apex.runs.pipeline import open_run, run_stages
from apex.runs.recipe import list_stages
from apex.runs.record import command
from apex.runs.stage import Run
from apex.runs.stored import EVAL_STAGES, Models, amended, open_stored


def evaluate(run: Path, overrides: Sequence[str], config_dir: Path | None = None) -> RunFolder:
    """Evaluate a run's models, and return the folder of that evaluation.

    With `data.eval`, the run's own data files are not needed: its stored corpus stands in for them.
    """
    return _apply(run, overrides, config_dir, "eval", EVAL_STAGES)


def label(run: Path, file: str, overrides: Sequence[str], config_dir: Path | None = None) -> RunFolder:
    """Give a file's questions model-labelled plans with a run's models, and return the folder that holds them."""
    own = [text for text in overrides if key_of(text).startswith("label.")]
    stage = amend({"label": yaml.safe_load((CONF / "label.yaml").read_text(encoding="utf-8"))}, own)["label"]
    factory("label", stage)()
    rest = [*(text for text in overrides if text not in own), f"data.eval={quote(file)}"]
    return _apply(run, rest, config_dir, "label", [EVAL_STAGES[0], stage])


def _apply(
    run: Path, overrides: Sequence[str], config_dir: Path | None, name: Command, stages: list[Values]
) -> RunFolder:
    """Run the stages in a folder of their own, with the run's models, on eval data alone."""
    source = open_folder(run)
    stored, models = open_stored(source, overrides, config_dir, name)
    repeating = command(name, [f"run={run}", *overrides], config_dir) if name == "eval" else []
    if "data" not in map(key_of, overrides):  # New files are read as the run's own were.
        mapping = stored["data"].get("fields") or {}
        overrides = [
            *(f"data.fields.{field}={path}" for field, path in mapping.items() if field.isidentifier()),
            *overrides,
        ]
    overrides = implying_files(overrides)
    given = set(map(key_of, overrides))
    stored |= {"out": None, "stages": stages, "evaluation": stored["evaluation"] | {"rows": {}, "rewards": False}}
    stored["logging"]["wandb"] = None
    if "data.eval" in given and stored["data"].get("max_eval"):  # It was the size of a sample of the run's own sets.
        stored["data"]["max_eval"] = None
    values = amended(stored, source, overrides, config_dir)
    refuse_without_corpus(overrides, values["data"].get("corpus"))
    if _reads_files(values):
        values["data"] |= {"train": None, "val": None, "weights": None}
    if "data" in given and "evaluation.plans_only" not in given:
        values["evaluation"]["plans_only"] = []  # It named the run's own sets.

    splits: Splits = factory("data", validate(values).data)().load()
    splits = with_runs_corpus(splits, values, source, stored)
    return run_on_eval_data(values, splits, models, name, repeating)


def with_runs_corpus(splits: Splits, values: Values, source: RunFolder, stored: Values) -> Splits:
    """Give the splits the run's corpus, and its index, unless they bring a whole corpus of their own."""
    if source.is_export:
        return splits
    corpus = StoredCorpus(source.corpus)
    if _reads_files(values) and splits.pooled:  # Any other data set brings its whole corpus.
        splits = _joined(splits, corpus, values["data"].get("pool", False))
    elif _is_the_runs_corpus(splits, values["data"], source, stored["data"]):
        splits = replace(splits, corpus=corpus)  # So it is searched by the run's own index.
    if isinstance(splits.corpus, StoredCorpus) and splits.corpus.folder == corpus.folder:
        splits = replace(splits, index=source.index if values["retriever"] == stored["retriever"] else None)
    return splits


def _reads_files(values: Values) -> bool:
    return bool(values["data"]["_target_"] == compose(["data=files"])["data"]["_target_"])


def run_on_eval_data(values: Values, splits: Splits, models: Models, name: str, repeating: Sequence[str]) -> RunFolder:
    """Run a config's stages with models that are given, and return their folder. `repeating` is their command."""
    config, sources = validate(values), models.sources()
    splits = replace(splits, train=(), val=(), sources=(*splits.sources, *sources))
    default = f"runs/{name}-{digest([result_settings(values), [source.sha256 for source in sources]], 8)}"
    folder = RunFolder(Path(config.out or default))
    if models.run:
        require(folder.path.resolve() != models.run.path.resolve(), "out is the run itself; give another folder")
        for role in ROLES if folder.begun and folder.inputs("run") else ():
            same = bool(folder.inputs(f"{role}.model")) == (role in models.named)
            require(same, f"out={folder.path} holds an evaluation of another {role}; give another out")
    stages = list_stages(config, training=False)
    with open_run(values, stages, folder, splits, models.run or folder, models.trained_keys(), models.named) as run:
        for role in (models.named if models.run else ROLES) if run.pending else ():
            run.resources.engines.check(role)
        run.command.extend(repeating)
        run_stages(_with_cached_index(run))
    return folder


def _with_cached_index(run: Run) -> Run:
    """Give the run the one index that all evaluations on this machine have of `data.corpus`."""
    data = run.values["data"]
    hashes = [source.sha256 for source in run.data.sources if source.role == "corpus"]
    is_given = hashes and data.get("corpus") and not data.get("pool") and not run.data.index
    if "index" not in run.pending or not is_given or run.config.runtime.address or run.resources.retrieval.own_passages:
        return run
    cached = cached_index(run.data.corpus, hashes[0], run.values)
    return replace(run, data=replace(run.data, corpus=StoredCorpus(cached.corpus), index=cached.index))


def _is_the_runs_corpus(splits: Splits, data: Values, source: RunFolder, stored: Values) -> bool:
    """Whether the splits' passages are those that the run stored: the same files read alike, or the same world."""
    if hashes := [found.sha256 for found in splits.sources if found.role == "corpus"]:
        read_alike = all(data.get(key) == stored.get(key) for key in ("_target_", *READING))
        whole = not (data.get("pool") or stored.get("pool") or splits.index)
        if read_alike and whole and hashes == [found.sha256 for found in source.inputs("corpus")]:
            return True
    return data == stored and isinstance(splits.corpus, tuple) and splits.corpus == tuple(StoredCorpus(source.corpus))


def _joined(splits: Splits, stored: StoredCorpus, pool: bool) -> Splits:
    """Give the splits the run's corpus, with the questions' passages added if it was pooled or `pool` says so."""
    added = [p for p in splits.corpus if not stored.sharing("id", p)] if stored.pooled or pool else []
    return replace(splits, corpus=ExtendedPassages(stored, added) if added else stored, pooled=stored.pooled)
