"""The config that an export answers with. It holds no path, server or secret of the machine that made it."""

import os
from pathlib import Path
from typing import Any

from apex import __version__
from apex.config.compose import WORLD, compose
from apex.config.redaction import portable
from apex.runs.folder import FORMAT, RunFolder
from apex.runs.model_card import portable_parser

_OF_THE_MACHINE = ("runtime", "logging")


def agent_record(run: RunFolder) -> dict[str, Any]:
    """Return the contents of a run's `agent.json`."""
    values, defaults = run.config(), compose(["data=files", "runtime=inline"])
    precision = values["runtime"]["precision"]
    values |= {name: defaults[name] for name in _OF_THE_MACHINE} | {"out": None, "cache": None, "stages": []}
    values["runtime"]["precision"] = precision
    values["evaluation"]["plans_only"] = []
    for name in ("engine", "planner_engine"):  # vLLM may be missing where the export is used.
        if name in values and str((values[name] or {}).get("_target_")).endswith(".VllmEngine"):
            values[name] = defaults["engine"] if name == "engine" else None
    if values["data"]["_target_"] != WORLD:
        values["data"] = defaults["data"]
    portable_parser(values["planner"])
    for name, section in values.items():
        is_trained = name in ("planner", "executor") or run.model(name).is_dir()
        if is_trained and isinstance(section, dict) and isinstance(section.get("model"), str):
            section["model"] = public_name(section["model"])  # It is only what the exported model began as.
    stages = {name: {"key": entry["key"], "done": entry["done"]} for name, entry in run.manifest()["stages"].items()}
    return {"format": FORMAT, "version": __version__, "stages": stages, "inputs": [], "config": portable(values)}


def public_name(name: str) -> str:
    """Return a hub name as it is, and of a path only the last part."""
    return Path(name).name if os.path.isabs(name) else name
