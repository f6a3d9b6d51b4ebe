"""Says which run a folder holds: its models, data, reward, seed, time, hardware and command."""

import shlex
from collections.abc import Mapping
from typing import Any

from apex.analysis.finished_run import Algorithm, Term
from apex.config.compose import WORLD, Values
from apex.core.progress import duration

_BUILT_IN = ("apex.training.group_advantages", "apex.training.clipped_loss")
_OF_RL = ("samples", "steps", "scale_by_batch", "extensions", "max_draws", "kl_weight", "execute_share", "compose")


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
    sizes = f"{_algorithm_name(rl)}; {rl['steps']} steps of {rl['questions']} questions by {rl['samples']} samples"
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


def terms(config: Values, manifest: Mapping[str, Any]) -> dict[str, Term]:
    """Return the reward's terms, with what RL noted of them. A reward that is no scheme of terms has none."""
    noted = manifest["stages"].get("rl", {}).get("summary", {}).get("terms", {})
    return {
        name: Term(entry.get("term") or {}, entry.get("weight", 1), entry.get("schedule") or {}, **noted.get(name, {}))
        for name, entry in _weighted(config["reward"]).items()
    }


def algorithm(rl: Values) -> Algorithm:
    """Return the settings of the config's `rl` section that a report needs to explain an advantage."""
    advantage = rl["advantage"]
    given = {"scale_advantages": True} | {key: value for key, value in advantage.items() if key != "_target_"}
    return Algorithm(
        _algorithm_name(rl),
        replayed_plans=rl["self_imitation"]["plans"],
        **{key: rl[key] for key in _OF_RL},
        **(given if advantage["_target_"] in _BUILT_IN else {"custom_advantage": advantage["_target_"]}),
    )


def _algorithm_name(rl: Values) -> str:
    """Name the algorithm by its settings, since a config does not keep the name of the option that set them."""
    advantage, loss = rl["advantage"], rl["loss"]
    parts = {"advantage": advantage["_target_"], "loss": loss["_target_"]}
    if custom := [f"the {part} {target}" for part, target in parts.items() if target not in _BUILT_IN]:
        return f"Policy gradient with {' and '.join(custom)}"
    marks = {
        "RLOO": advantage.get("baseline") == "leave_one_out",
        "GSPO": loss.get("ratio") == "sequence",
        "Dr. GRPO": not advantage.get("scale_advantages", True) and rl["average"] == "constant",
        "GRPO with DAPO's clip": loss.get("clip_high") not in (None, loss.get("clip")),
    }
    name = next((name for name, applies in marks.items() if applies), "GRPO")
    return f"{name}, with self-imitation" if rl["self_imitation"]["plans"] else name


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
    parts = [f"{entry.get('weight', 1)} × {name}" for name, entry in _weighted(reward).items()]
    return " + ".join(parts) or _name(reward)


def _weighted(reward: Values) -> dict[str, Values]:
    """Return the entries of a scheme that have a weight."""
    entries = reward["terms"] if isinstance(reward.get("terms"), dict) else {}
    return {name: entry for name, entry in entries.items() if isinstance(entry, dict) and entry.get("weight", 1)}


def _name(node: Values) -> str:
    return str(node["_target_"]).rpartition(".")[2] if ":" not in node["_target_"] else str(node["_target_"])
