"""The config that an export answers with. It holds no path, server or secret of the machine that made it."""

import os
from pathlib import Path
from typing import Any

from apex import __version__
from apex.config.compose import WORLD, Values, compose
from apex.config.redaction import hidden, redacted
from apex.runs.folder import FORMAT, RunFolder
from apex.runs.model_card import portable_parser

_OF_THE_MACHINE = ("runtime", "logging")


def agent_record(run: RunFolder) -> dict[str, Any]:
    """Return the contents of a run's `agent.json`."""
    values, defaults = run.config(), compose(["data=files"])
    precision = values["runtime"]["precision"]
    values |= {name: defaults[name] for name in _OF_THE_MACHINE} | {"out": None, "cache": None, "stages": []}
    values["runtime"]["precision"] = precision
    values["evaluation"]["plans_only"] = []
    if values["data"]["_target_"] != WORLD:
        values["data"] = defaults["data"]
    portable_parser(values["planner"])
    for name, section in values.items():
        if isinstance(section, dict) and isinstance(section.get("model"), str) and run.model(name).is_dir():
            section["model"] = public_name(section["model"])  # It is only what the exported model began as.
    stages = {name: {"key": entry["key"], "done": entry["done"]} for name, entry in run.manifest()["stages"].items()}
    return {"format": FORMAT, "version": __version__, "stages": stages, "inputs": [], "config": portable(values)}


def portable(values: Values) -> Values:
    """Return config values with each secret, path and address hidden. A command that needs one asks for it."""

    def without_places(key: str, value: Any) -> Any:
        if isinstance(value, dict):
            return {name: None if name == "adopt" else without_places(name, inner) for name, inner in value.items()}
        if isinstance(value, list):
            return [without_places(key, inner) for inner in value]
        is_place = isinstance(value, str) and (key.endswith("url") or _is_path(key, value))
        return hidden(value) if is_place else value

    return dict(without_places("", redacted(values)))


def public_name(name: str) -> str:
    """Return a hub name as it is, and of a path only the last part."""
    return Path(name).name if os.path.isabs(name) else name


def _is_path(key: str, text: str) -> bool:
    """Whether a value is a path. A prompt may begin with a slash too, as `/no_think` does."""
    is_prompt = "{" in text or key in ("system", "user", "assistant", "stop")
    return os.path.isabs(text) and not is_prompt
