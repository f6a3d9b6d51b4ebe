"""What a trained model takes along wherever it is named from: its settings, and hashes of its training questions.

A model's folder holds them in `apex.json` and `trained_on.json`. For a folder that 0.1.0 or 0.2.0 wrote, they are read
from the run around it, or from an export's `prompts.json`.
"""

import logging
import shutil
from collections.abc import Collection
from dataclasses import fields
from pathlib import Path

from apex.agents import ExecutorSettings, PlannerSettings
from apex.config.compose import Values, linked_keys
from apex.config.redaction import portable, redacted
from apex.config.schema import StepwiseConfig, own_sections
from apex.core.errors import require
from apex.io.storage import is_record, link, read_versioned, replacing, write_json
from apex.models.hub import find_file
from apex.runs.folder import RunFolder

log = logging.getLogger(__name__)
FORMAT = 1
CARD_FILES = _SETTINGS, _TRAINED_ON, _PARSER = "apex.json", "trained_on.json", "apex_parser.py"
_KEYS = {
    "planner": {*(field.name for field in fields(PlannerSettings)), "parser"},
    "executor": {*(field.name for field in fields(ExecutorSettings)), "single_shot_passages"},
    "stepwise": {field.name for field in fields(StepwiseConfig)},
    "method": {"name", "agent"},
}
"""The keys of each section that go with a model. Of a method's own section, only the prompts do."""
_PROMPTS = {"prompt", "prompts"}
_PLAIN_CHAT = {"system": "", "examples": [], "stop": [], "thinking": False, "template": {}}


def read_settings(model: str) -> Values:
    """Return the config sections that a model was trained with. A model that this package did not train has none."""
    if path := _find(model, _SETTINGS):
        sections = read_versioned(path, FORMAT).get("settings")
        is_whole = isinstance(sections, dict) and all(isinstance(node, dict) for node in sections.values())
        require(is_whole, f"{path}: is damaged; restore it from a copy")
        return _with_its_parser(_picked(dict(sections or {})), model)
    if run := _run_around(model):
        return _settings_in(run.config(), Path(model).resolve().name, run.manifest()["stages"])
    return _exported_settings(path) if (path := _old_export(model)) else {}


def trained_keys(model: str) -> frozenset[str]:
    """Return hashes of the questions and steps that this package has trained a model on."""
    if path := _find(model, _TRAINED_ON):
        return frozenset(read_versioned(path, FORMAT)["keys"])
    if (run := _run_around(model)) and run.trained_on.is_file():
        return run.trained_keys()
    if _old_export(model):
        log.warning("%s does not record its training questions, so `overlap` misses them; export it again", model)
    return frozenset()


def write_cards(run: RunFolder) -> None:
    """Give each model of a run that is being trained its card, with a copy of the user's parser."""
    config, stages = run.config(), run.manifest()["stages"]
    for folder in (path.parent for path in run.path.glob("models/[!.]*/config.json")):
        settings = _settings_in(config, folder.name, stages)
        write_json(folder / _SETTINGS, {"format": FORMAT, "settings": redacted(settings)})
        link(run.trained_on, folder / _TRAINED_ON)
        if (file := _parser_file(settings)) and file.is_file():
            with replacing(folder / _PARSER) as temporary:
                shutil.copyfile(file, temporary)


def export_card(run: RunFolder, role: str, target: Path) -> None:
    """Write the card of a run's model into `target`."""
    settings = _settings_in(run.config(), role, run.manifest()["stages"])
    if original := _parser_file(settings):
        copies = [*(run.model(name) / _PARSER for name in (role, "warm_start")), original]
        found = next(filter(Path.is_file, copies), None)
        require(found, f"{original}: the planner's parser is gone; put it back")
        shutil.copyfile(str(found), target / _PARSER)
        portable_parser(settings["planner"])
    write_json(target / _SETTINGS, {"format": FORMAT, "settings": portable(settings)})
    shutil.copyfile(run.trained_on, target / _TRAINED_ON)


def portable_parser(planner: Values) -> None:
    """Make the `planner` section name the copy of its parser's file that stands in the model's folder."""
    if _parser_file({"planner": planner}):
        planner["parser"]["_target_"] = f"{_PARSER}:{planner['parser']['_target_'].rpartition(':')[2]}"


def _settings_in(config: Values, role: str, stages: Collection[str]) -> Values:
    """Return the settings of a run's model. A key that follows another is left out, so that it goes on following."""
    planning = ["planner", "stepwise"]
    if any(node.get("agent") == config["method"]["agent"] for node in own_sections(config).values()):
        planning.append("method")  # The model was trained as that agent, which holds its prompt.
    if role not in ("planner", "warm_start", "executor"):
        names = [role]
    elif "executor" not in stages:  # One model has both roles.
        names = [*planning, "executor"]
    else:
        names = ["executor"] if role == "executor" else planning
    settings = _picked({name: config[name] for name in names if config.get(name)})
    for section, _, key in (dotted.partition(".") for dotted in linked_keys(config)):
        settings.get(section, {}).pop(key, None)
    return settings


def _picked(sections: Values) -> Values:
    return {
        name: {key: value for key, value in node.items() if key in _KEYS.get(name, _PROMPTS)}
        for name, node in sections.items()
    }


def _parser_file(settings: Values) -> Path | None:
    parser = settings.get("planner", {}).get("parser")
    file = str(parser.get("_target_")).rpartition(":")[0] if isinstance(parser, dict) else ""
    return Path(file) if file.endswith(".py") else None


def _with_its_parser(settings: Values, model: str) -> Values:
    """Name the model's own copy of its parser, if the file that it was trained with is gone or has changed."""
    original = _parser_file(settings)
    copy = _find(model, _PARSER) if original else None
    if original and copy and not (original.is_file() and original.read_bytes() == copy.read_bytes()):
        parser = settings["planner"]["parser"]
        parser["_target_"] = f"{copy.absolute()}:{parser['_target_'].rpartition(':')[2]}"
    return settings


def _find(model: str, file: str) -> Path | None:
    """Return one of a model's files. The hub is asked only about a model whose weights are still to be fetched."""
    fetched = any(find_file(model, name, False) for name in ("model.safetensors", "model.safetensors.index.json"))
    return find_file(model, file, download=not fetched and find_file(model, "config.json") is not None)


def _run_around(model: str) -> RunFolder | None:
    folder = Path(model).resolve()
    run = RunFolder(folder.parent.parent)
    return run if folder.is_dir() and folder.parent.name == "models" and run.begun else None


def _old_export(model: str) -> Path | None:
    path = Path(model) / "prompts.json"
    return path if is_record(path) else None


def _exported_settings(path: Path) -> Values:
    """Return what an export's `prompts.json` tells of its settings, which is no limit and no parser."""
    prompts = read_versioned(path, FORMAT)
    del prompts["format"]
    chat = prompts.pop("chat", _PLAIN_CHAT)
    if "plan" in prompts:
        return {"planner": {"prompt": prompts["plan"], "chat": chat}}
    if "next" in prompts:
        return {"planner": {}, "stepwise": {"prompts": prompts}}
    if "read" in prompts:
        unpooled = {} if prompts.get("pooled") else {"question_passages": 0}
        return {"executor": {"prompts": prompts, "chat": chat} | unpooled}
    return {}
