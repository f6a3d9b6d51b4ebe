"""Opening a finished run or an evaluation under a user's overrides: its config, and the models that answer."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from apex.config.compose import LINKS, Values, linked_keys, without_cluster
from apex.config.overrides import key_of, within
from apex.config.schema import Config, own_sections, validate
from apex.config.scope import Command, refuse_idle
from apex.config.trust import TRAINING_PARTS, TRUST, amend_stored
from apex.core import InputError, Source
from apex.core.errors import require
from apex.core.hashing import digest
from apex.io.corpus import StoredCorpus
from apex.runs import inputs
from apex.runs.export_folder import open_folder
from apex.runs.folder import RunFolder
from apex.runs.implied import ROLES, chats, configure, named_models, planning_groups
from apex.runs.model_card import read_settings
from apex.runs.models import starting_model

EVAL_STAGES = [{"_target_": f"apex.runs.stages.{name}"} for name in ("Index", "Evaluate", "Report")]
ENGINES = {"planner": "planner_engine", "executor": "engine"}
"""The config section that says what runs each role's model."""


@dataclass(frozen=True)
class Models:
    """The models that answer: those of a run, if there is one, but for the roles that are given another by name."""

    run: RunFolder | None
    named: Mapping[str, str] = field(default_factory=dict)

    def sources(self) -> list[Source]:
        """Return what an evaluation records of them, by which it knows them again."""
        markers = [Source(model, f"{role}.model", digest(model, 64), 0) for role, model in self.named.items()]
        found = [*markers, *inputs.weight_files(list(self.named.items()))]
        if self.run is None:
            return found
        keys = {stage: entry["key"] for stage, entry in self.run.manifest()["stages"].items()}
        passages = 0 if self.run.is_export else len(StoredCorpus(self.run.corpus))
        run = Source(str(self.run.path), "run", digest(keys, 64), passages)
        folders = sorted(set(self.run.models.glob("[!.]*/")) - {*map(self.run.model, ("warm_start", *self.named))})
        return [run, *inputs.weight_files([("run.models", str(folder)) for folder in folders]), *found]

    def trained_keys(self) -> frozenset[str]:
        """Return hashes of the questions and steps that they were trained on."""
        of_run = self.run.trained_keys() if self.run and {*ROLES} - self.named.keys() else frozenset[str]()
        return of_run | inputs.seen_before(list(self.named.items()))


def open_stored(
    folder: RunFolder, overrides: Sequence[str], config_dir: Path | None, command: Command
) -> tuple[Values, Models]:
    """Return the folder's config without what only training uses, and its models, with those that the overrides name.

    Only `ask` takes an evaluation's folder. The other overrides are checked, and left for `amended`.
    """
    stored = folder.move().followed(folder.config())
    refuse_idle(overrides, command, own_sections(stored))
    is_evaluation = command == "ask" and (stored["stages"] == EVAL_STAGES or folder.inputs("run"))
    finished = is_evaluation or folder.model("planner").is_dir()
    require(finished, f"{folder.path}: has no models/planner; give a finished `apex train` run")
    models = _evaluated_models(folder, stored) if is_evaluation else Models(folder)
    stored = {name: node for name, node in stored.items() if name in Config.model_fields and name != "teacher"}
    given, names = set(map(key_of, overrides)), named_models(overrides)
    require("stepwise" not in given, "stepwise= would replace the prompts it was trained on; leave it out")
    for role in ROLES:
        if role in names or (role in given and f"{ENGINES[role]}.url" in given):
            stored |= _sections_for(role, stored, models, overrides, config_dir)
        else:
            require(role not in given, f"{role}= would replace the prompts it was trained on; leave it out")
    named = {role: starting_model(name, role) for role, name in names.items()}
    return stored, Models(models.run, {**models.named, **{role: _absolute(name) for role, name in named.items()}})


def amended(
    stored: Values,
    source: RunFolder,
    overrides: Sequence[str],
    config_dir: Path | None,
    unused: Collection[str] = (),
    scores: bool = False,
) -> Values:
    """Return the config that `apex train` would have had under these overrides too.

    Nothing may be built from the `unused` sections, nor from those of training. With `scores`, the reward may be.
    """
    same_method = f"method={stored['method']['name']}"  # Naming it keeps the settings that it ran with.
    overrides = [text for text in overrides if text != same_method and key_of(text) not in ROLES]
    given = set(map(key_of, overrides))
    links = [f"{key}={LINKS[key]}" for key in linked_keys(stored) if key.partition(".")[0] not in given]
    unused = {*TRAINING_PARTS, "stages", *unused} - ({"reward", "credit"} if scores else set())
    unused -= {"reward"} if given & {"evaluation", "evaluation.rewards"} else set()  # That builds the reward too.
    values = amend_stored(without_cluster(stored), source.path, [*links, *overrides], config_dir, unused)
    for role in named_models(overrides):
        fix = f"add {ENGINES[role]}=torch, or name the server's model as {ENGINES[role]}.model"
        require(not is_served(values, role), f"{role}.model has no effect, as a server has that role; {fix}")
    idle = [f"{role}.model" for role in ROLES if f"{role}.model" not in given]
    inputs.check_model_names(values, [*unused, *idle])
    inputs.check_planner(validate(values), named_models(overrides))
    return values


def is_served(values: Values, role: str) -> bool:
    """Whether a server answers in this role."""
    return "url" in (values.get(ENGINES[role]) or {})


def _sections_for(
    role: str, stored: Values, models: Models, overrides: Sequence[str], config_dir: Path | None
) -> Values:
    """Return the sections of a role that is given another model: the settings that it would have with no run.

    A model that has no settings and no chat template keeps those of the run's, if that is like it.
    """
    chosen = [text for text in overrides if within(key_of(text), (role, TRUST))]
    name = named_models(chosen).get(role)
    settings = read_settings(model := starting_model(name, role)) if name else {}
    if name and role not in settings and role not in map(key_of, chosen):
        replaced = models.named.get(role) or (models.run and str(models.run.model(role)))
        if not chats(model) and not is_served(stored, role) and not (replaced and chats(replaced)):
            return {}
    if role == "executor":
        return {role: configure(chosen, config_dir, "few_shot")[role]}
    values = configure([*(planning_groups(name) if name else ()), *chosen], config_dir, "few_shot")
    return {section: values.get(section) for section in ("planner", "stepwise", *settings.keys() & {"method"})}


def _evaluated_models(folder: RunFolder, stored: Values) -> Models:
    """Return the models that an evaluation had. They are looked for where they were, and beside it if it was moved."""
    recorded = folder.inputs("run")
    roles = [role for role in ROLES if folder.inputs(f"{role}.model") or not (recorded or is_served(stored, role))]
    named = {role: starting_model(stored[role]["model"], role) for role in roles}
    places = dict.fromkeys(path for run in recorded for path in (folder.move().of(run.name), run.name))
    runs = [run for run in map(open_folder, places) if run.begun]
    for models in (Models(run, named) for run in runs) if recorded else [Models(None, named)]:
        if not (changed := _changed(folder, models.sources())):
            return models
    lost = recorded[0].name if recorded and not runs else changed
    raise InputError(
        f"{folder.path} evaluated {lost}, which is gone or has changed since; put it back, or ask a run itself"
    )


def _changed(folder: RunFolder, sources: Sequence[Source]) -> str:
    """Return the name of a run or of weights that an evaluation recorded, and that these sources do not have."""
    for role in ("run", "run.models", *ROLES):
        hashes = (source.sha256 for source in sources if source.role == role)
        for recorded in folder.inputs(role):
            if recorded.sha256 != next(hashes, None):
                return recorded.name
    return ""


def _absolute(model: str) -> str:
    return str(Path(model).resolve()) if Path(model).is_dir() else model
