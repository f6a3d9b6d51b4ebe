"""Using a finished run: evaluating it on any data, labelling data with it, and asking it questions."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import yaml

from apex.agents.sieves import sifted
from apex.config.compose import CONF, GROUPS, Values, amend, compose, flatten, without_cluster
from apex.config.overrides import implying_files, key_of, quote
from apex.config.schema import Config, own_sections, validate
from apex.config.targets import factory
from apex.config.trust import TRAINING_PARTS, amend_stored
from apex.core import Episode, Source, Splits
from apex.core.corpus import ExtendedPassages
from apex.core.errors import require
from apex.core.hashing import digest
from apex.io.corpus import StoredCorpus
from apex.runs.caching import Caching
from apex.runs.data import check_length
from apex.runs.folder import RunFolder, result_settings
from apex.runs.method_context import check_method, method_context
from apex.runs.pipeline import open_run, run_stages
from apex.runs.recipe import list_stages
from apex.runs.record import command
from apex.runs.resources import RunResources

EVAL_STAGES = [{"_target_": f"apex.runs.stages.{name}"} for name in ("Index", "Evaluate", "Report")]
TRAINING_ONLY = (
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
)
LINKS = {
    "executor.single_shot_passages": "${times:${.passages},${.max_rounds}}",
    "executor.question_passages": "${.single_shot_passages}",
    "stepwise.max_steps": "${planner.max_steps}",
    "stepwise.max_passage_tokens": "${executor.max_passage_tokens}",
    "method.agent.passages": "${executor.single_shot_passages}",
    "retriever.seed": "${seed}",
}
"""The keys that follow others in `conf/`, and that answering reads. A stored config has only their values."""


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


def _apply(run: Path, overrides: Sequence[str], config_dir: Path | None, name: str, stages: list[Values]) -> RunFolder:
    """Run the stages in a folder of their own, with the run's models, on eval data alone."""
    source, stored = _finished(run, overrides)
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
    values = _amended(stored, source, overrides, config_dir)
    reads_files = values["data"]["_target_"] == compose(["data=files"])["data"]["_target_"]
    if reads_files:
        values["data"] |= {"train": None, "val": None, "weights": None}
    if "data" in given and "evaluation.plans_only" not in given:
        values["evaluation"]["plans_only"] = []  # It named the run's own sets.
    config = validate(values)

    splits: Splits = factory("data", config.data)().load()
    corpus = StoredCorpus(source.corpus)
    if reads_files and splits.pooled:  # Any other data set brings its whole corpus.
        splits = _joined(splits, corpus, values["data"].get("pool", False))
    elif values["data"] == stored["data"] and isinstance(splits.corpus, tuple) and splits.corpus == tuple(corpus):
        splits = replace(splits, corpus=corpus)  # So it is searched by the run's own index.
    if isinstance(splits.corpus, StoredCorpus) and splits.corpus.folder == corpus.folder:
        splits = replace(splits, index=source.index if values["retriever"] == stored["retriever"] else None)
    keys = {stage: entry["key"] for stage, entry in source.manifest()["stages"].items()}
    models = Source(str(source.path), "run", digest(keys, 64), len(corpus))
    splits = replace(splits, train=(), val=(), sources=(*splits.sources, models))

    default = f"runs/{name}-{digest([result_settings(values), models.name, models.sha256], 8)}"
    folder = RunFolder(Path(config.out or default))
    require(folder.path.resolve() != source.path.resolve(), "out is the run itself; give another folder")
    with open_run(values, list_stages(config, training=False), folder, splits, source, source.trained_keys()) as opened:
        opened.command.extend(repeating)
        run_stages(opened)
    return folder


def _joined(splits: Splits, stored: StoredCorpus, pool: bool) -> Splits:
    """Give the splits the run's corpus, with the questions' passages added if it was pooled or `pool` says so."""
    added = [p for p in splits.corpus if not stored.sharing("id", p)] if stored.pooled or pool else []
    return replace(splits, corpus=ExtendedPassages(stored, added) if added else stored, pooled=stored.pooled)


class Answerer:
    """A finished run's method with its models, which load at the first question and stay until `closing` ends.

    The folder of an evaluation answers with that evaluation's settings and corpus, and with the models of its run.
    """

    def __init__(self, run: Path, overrides: Sequence[str], config_dir: Path | None, closing: ExitStack) -> None:
        own = RunFolder(run)
        evaluated = [Path(entry["name"]) for entry in own.manifest()["inputs"] if entry["role"] == "run"]
        source, stored = _finished(evaluated[0] if evaluated else run, overrides, may_name_models=not evaluated)
        unused = ("data", "evaluation", "logging")
        stored = own.config() if evaluated else stored
        config = validate(_amended(stored, own, ["runtime=inline", *overrides], config_dir, unused))
        self._method, sieve = factory("method.agent", config.method.agent)(), config.method.sieve
        resources = RunResources(config, source, own, closing)
        check_method(config.method.name, self._method, sieve, config, resources)
        require(not self._method.needs_gold_plans, f"method={config.method.name} needs a gold plan; choose another")
        caching = Caching(config.cache, config, resources) if config.cache else None
        if caching:
            caching.check()
        environment = sifted(resources.environment(), sieve)
        environment = caching.around(environment, audit=False) if caching else environment
        self._context = method_context(resources, environment, config.seed)
        self._size = resources.batch_questions

    def __call__(self, questions: Sequence[str]) -> list[Episode]:
        """Answer the questions, a batch at a time."""
        episodes: list[Episode] = []
        for start in range(0, len(questions), self._size):
            episodes += self._method.answer(questions[start : start + self._size], self._context)
        return episodes


def check_questions(questions: Sequence[str]) -> None:
    """Refuse a question that is empty or too long, before any model loads."""
    for number, question in enumerate(questions, 1):
        name = f"question {number}" if len(questions) > 1 else "the question"
        require(isinstance(question, str) and question.strip(), f"{name} is empty, or is not text; write one")
        check_length(question, name)


def _finished(run: Path, overrides: Sequence[str], may_name_models: bool = False) -> tuple[RunFolder, Values]:
    """Return a finished run's folder, and its config without the sections that only training uses."""
    source = RunFolder(run)
    stored = source.config()
    finished = source.model("planner").is_dir() or (may_name_models and stored["stages"] == EVAL_STAGES)
    require(finished, f"{source.path}: has no models/planner; give a finished `apex train` run")
    training_only = (*TRAINING_ONLY, *own_sections(stored), *GROUPS.difference(Config.model_fields, ["experiment"]))
    for key in map(key_of, overrides):
        require(
            key not in ("planner", "executor", "stepwise"),
            f"{key}= would replace the prompts it was trained on; leave it out",
        )
        require(
            not f"{key}.".startswith(tuple(f"{name}." for name in training_only)),
            f"{key} only acts in `apex train`; leave it out",
        )
    return source, {name: node for name, node in stored.items() if name in Config.model_fields and name != "teacher"}


def _amended(
    stored: Values, source: RunFolder, overrides: Sequence[str], config_dir: Path | None, unused: Collection[str] = ()
) -> Values:
    """Return the config that `apex train` would have had under these overrides too."""
    own = f"method={stored['method']['name']}"  # Naming the run's own method keeps the settings that it ran with.
    overrides = [text for text in overrides if text != own]
    overrides = [*_links(stored, set(map(key_of, overrides))), *overrides]
    scores = any(key_of(text) in ("evaluation", "evaluation.rewards") for text in overrides)  # That builds the reward.
    unused = {*TRAINING_PARTS, "stages", *unused} - ({"reward"} if scores else set())
    return amend_stored(without_cluster(stored), source.path, overrides, config_dir, unused)


def _links(stored: Values, given: set[str]) -> Iterator[str]:
    """Yield an override for each of `LINKS` that the run did not set by hand, and whose section is not replaced."""
    flat = dict(flatten(stored))
    for key, link in LINKS.items():
        applies = key in flat and key.partition(".")[0] not in given
        if applies and dict(flatten(amend(stored, [f"{key}={link}"])))[key] == flat[key]:
            yield f"{key}={link}"
