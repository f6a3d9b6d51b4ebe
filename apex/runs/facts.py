"""Says which run a folder holds: its models, data, reward, seed, time, hardware and command."""

import shlex
from collections.abc import Mapping
from typing import Any

from apex.config.compose import WORLD, Values
from apex.core.progress import duration


def facts(config: Values, manifest: Mapping[str, Any]) -> dict[str, str]:
    """Return the facts as text, by heading. Those that do not apply are left out."""
    stages, hardware, rl = manifest["stages"], manifest["hardware"], config["rl"]
    evaluated = [entry["name"] for entry in manifest["inputs"] if entry["role"] == "run"]
    roles = ("planner", "executor") if "executor" in stages or "warm_start" not in stages else ("planner",)
    replaced = [role for role in roles if evaluated and any(e["role"] == f"{role}.model" for e in manifest["inputs"])]
    models = ", ".join(f"{role} {_model(config, role)}" for role in roles if role not in replaced)
    models += "".join(f"; as the {role}, {config[role]['model']}" for role in replaced)
    times = ", ".join(f"{name} {duration(entry['seconds'])}" for name, entry in stages.items() if entry["seconds"] >= 1)
    devices = [*hardware["gpus"], f"{hardware.get('processor', 'a CPU')} (threads: {hardware.get('threads')})"]
    sizes = f"{rl['steps']} steps of {rl['questions']} questions by {rl['samples']} samples"
    found = {
        "Models": f"those of {evaluated[0]}: {models}" if evaluated else models,
        "Method": config["method"]["name"],
        "Data": _data(config["data"], manifest),
        "Retriever": _name(config["retriever"]),
        "Reward": _reward(config["reward"]) if "rl" in stages else "",
        "RL": f"{sizes}, at a learning rate of {rl['optimizer']['learning_rate']:g}" if "rl" in stages else "",
        "Seed": str(config["seed"]),
        "Time": times and f"{duration(sum(entry['seconds'] for entry in stages.values()))}: {times}",
        "Hardware": f"{', '.join(devices)}; {hardware.get('platform')}",
        "Version": manifest["version"],
        "Resumed": _resumed(manifest),
        "Command": shlex.join(["apex", *manifest["command"]]) if manifest.get("command") else "",
        "Settings": ""
        if manifest.get("command")
        else "The run recorded no command. Its config.yaml has every setting.",
    }
    return {heading: text for heading, text in found.items() if text}


def _model(config: Values, role: str) -> str:
    engine = config["engine"] if role == "executor" else config.get("planner_engine") or {}
    return f"{engine.get('model')}, on a server" if "url" in engine else str(config[role]["model"])


def _resumed(manifest: Mapping[str, Any]) -> str:
    """Say why the command may give another result, if it may."""
    spliced = any(entry.get("spliced") for entry in manifest["stages"].values())
    changes = ["more steps or edited code"] * spliced + ["other versions or hardware"] * ("resumed_with" in manifest)
    return f"It went on with {', and '.join(changes)}, so a straight run may end differently." if changes else ""


def _data(data: Values, manifest: Mapping[str, Any]) -> str:
    inputs = [entry for entry in manifest["inputs"] if entry["rows"] and entry["role"] != "run"]
    if data["_target_"] == WORLD:
        sizes = ", ".join(f"{entry['role']} {entry['rows']:,}" for entry in reversed(inputs))
        return f"the generated world of seed {data['seed']}; questions: {sizes}"
    return "; ".join(f"{entry['role']} {entry['name']} ({entry['rows']:,} rows)" for entry in inputs)


def _reward(reward: Values) -> str:
    terms = reward.get("terms")
    if not isinstance(terms, dict):
        return _name(reward)
    weights = {name: entry.get("weight", 1) for name, entry in terms.items() if isinstance(entry, dict)}
    return " + ".join(f"{weight} × {name}" for name, weight in weights.items() if weight)


def _name(node: Values) -> str:
    return str(node["_target_"]).rpartition(".")[2] if ":" not in node["_target_"] else str(node["_target_"])
