"""Finds what else differs between the arms of a comparison, beyond the keys that their names show."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from apex.config.compose import flatten
from apex.config.overrides import within
from apex.runs.folder import REWARD_PRECISION, RunFolder, fixed_settings

Values = dict[str, list[str]]
"""The values of one setting, each with the arms that have it."""
_NAMED_KEY = re.compile(r"(?:^|\s)[+~]*([\w.]+)=(\S*)")
_FREE_LIMITS = re.compile(r"rl\.steps|(planner_)?engine\.reasoning_tokens")
"""These may be raised on resume, and yet change a result."""
_UNSET = "not set"
_WIDTH = 70


def other_differences(arms: Mapping[str, Sequence[RunFolder]]) -> dict[str, Values]:
    """Return the settings, files, versions and hardware that are not the same in every arm."""
    settings = {arm: _nested(recipe_settings(runs[0])) for arm, runs in arms.items()}
    found = {key: values for key, values in _differing(settings) if not _is_in_the_names(key, values)}
    seen = defaultdict[str, dict[str, set[str]]](lambda: defaultdict(set))
    for arm, runs in arms.items():
        for run in runs:
            for key, value in _circumstances(run):
                seen[key][arm].add(value)
    for key, by_arm in seen.items():
        found |= _differing({arm: " and ".join(sorted(values)) for arm, values in by_arm.items()}, key)
    return found


def _is_in_the_names(key: str, values: Values) -> bool:
    """Whether the arms' names show a difference: each names the key or its section, and equal names have one value."""
    by_name = defaultdict(set)
    for value, arms in values.items():
        for arm in arms:
            by_name[tuple(named for named in _NAMED_KEY.findall(arm) if within(key, named[:1]))].add(value)
    return () not in by_name and all(len(found) == 1 for found in by_name.values())


def recipe_settings(run: RunFolder) -> dict[str, Any]:
    """Return, by dotted key, the settings that make a run's result, but for its seed."""
    values = run.config()
    settings = fixed_settings(values) | {key: value for key, value in flatten(values) if _FREE_LIMITS.fullmatch(key)}
    return {k: v for k, v in settings.items() if k not in ("seed", "retriever.seed") or v != values["seed"]}


def _circumstances(run: RunFolder) -> Iterator[tuple[str, str]]:
    """Yield what can move a result and is no setting. A file counts among the arms that read one of its name."""
    manifest = run.manifest()
    hardware = manifest["hardware"]
    hashes = {entry["name"]: entry["sha256"] for entry in manifest["inputs"] if entry["role"] != "run"}
    hashes |= {path: sha for entry in manifest["stages"].values() for path, sha in entry.get("code", {}).items()}
    yield from ((f"the contents of {name}", f"SHA-256 {sha[:8]}") for name, sha in hashes.items())
    yield from ((f"the version of {name}", version) for name, version in manifest["libraries"].items())
    known = {
        "the version of apex-searcher": manifest["version"],
        "the precision": run.precision(),
        "the processor": hardware.get("processor"),
        "the number of threads": hardware.get("threads"),
        "the GPUs": ", ".join(hardware["gpus"]) or "none",
    }
    yield from ((key, str(value)) for key, value in known.items() if value)


def _nested(settings: Mapping[str, Any]) -> dict[str, Any]:
    tree: dict[str, Any] = {}
    for key, value in settings.items():
        if key != "name" and not REWARD_PRECISION.fullmatch(key):  # The precision is told once, for the whole run.
            *parents, leaf = key.split(".")
            node = tree
            for name in parents:
                node = node.setdefault(name, {})
            node[leaf] = value
    return tree


def _differing(nodes: Mapping[str, Any], key: str = "") -> Iterator[tuple[str, Values]]:
    """Walk the arms' settings together. A section that some arms lack, or build from another class, is told once."""
    groups = defaultdict(list)
    for arm, node in nodes.items():
        groups[_summary(node)].append(arm)
    if len(groups) > 1:
        yield key, dict(zip(_shortened(list(groups)), groups.values(), strict=True))
    inner = defaultdict[str, Values](dict)
    for arms in groups.values():
        sections = {arm: nodes[arm] for arm in arms if isinstance(nodes[arm], dict)}
        for name in dict.fromkeys(name for section in sections.values() for name in section):
            children = {arm: section.get(name) for arm, section in sections.items()}
            for child, values in _differing(children, f"{key}.{name}".lstrip(".")):
                for value, holders in values.items():
                    inner[child].setdefault(value, []).extend(holders)
    yield from inner.items()


def _summary(node: Any) -> str:
    if isinstance(node, dict):
        return str(node.get("_target_", "set"))
    return _UNSET if node is None else str(node).lower() if isinstance(node, bool) else str(node)


def _shortened(texts: Sequence[str]) -> list[str]:
    """Cut long texts, such as prompts, down to where they begin to differ, unless that would make two of them alike."""
    start = max(0, len(os.path.commonprefix(list(texts))) - 20) if max(map(len, texts)) > _WIDTH else 0
    short = ["…" * bool(start) + text[start : start + _WIDTH] + "…" * bool(text[start + _WIDTH :]) for text in texts]
    return short if len(set(short)) == len(texts) else list(texts)
