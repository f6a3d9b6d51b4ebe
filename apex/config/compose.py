"""Turning command-line overrides into plain config values, with Hydra."""

import copy
import difflib
import operator
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, cast

import hydra
import yaml
from hydra.core.config_store import ConfigStore
from hydra.core.override_parser.types import Override
from hydra.errors import HydraException, MissingConfigException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

from apex.config.overrides import key_of, parse, quote
from apex.config.redaction import redacted, redacted_override
from apex.core.errors import InputError, require

CONF = Path(__file__).parents[2] / "conf"
"""The base config's folder. It is found by path, since importing `conf` could find a user's folder of that name."""
CONF_FOLDERS = (CONF, *sorted(Path(__file__).parents[1].glob("methods/*/conf")))
"""The built-in options: the shared ones, and those that each method brings."""
GROUPS = frozenset(path.name for folder in CONF_FOLDERS for path in folder.iterdir() if path.is_dir()) - {"__pycache__"}
"""The names of the built-in config groups."""
WORLD = "envs.datasets.World"
"""The `_target_` of the generated data set."""
_FIELD = re.compile(r"\+*data\.(corpus_)?fields\.\w+=")
_PATH_KEYS = ("train", "val", "eval", "corpus", "model", "lucene", "adopt")
Values = dict[str, Any]
"""A config, or a section of one, as plain data."""
LINKS = {
    "executor.single_shot_passages": "${times:${.passages},${.max_rounds}}",
    "executor.question_passages": "${.single_shot_passages}",
    "stepwise.max_steps": "${planner.max_steps}",
    "stepwise.max_passage_tokens": "${executor.max_passage_tokens}",
    "method.agent.passages": "${executor.single_shot_passages}",
    "retriever.seed": "${seed}",
}
"""The keys that follow others in `conf/`, and that answering reads. A stored config has only their values."""
_LINKED_SECTIONS = ("seed", "planner", "stepwise", "executor", "method", "retriever")


def _policy_rate(rate: float, lora_rank: int, *, _root_: DictConfig) -> float:
    """Return a recipe's learning rate for RL or DPO or, without LoRA, the planner's `full_tuning_rate` if set."""
    return rate if lora_rank else float(OmegaConf.select(_root_, "planner.full_tuning_rate", default=None) or rate)


def _fast_precision() -> str:
    """Return `bfloat16` if Linux says that the CPU has instructions for it, and else `auto`."""
    info = Path("/proc/cpuinfo")
    return "bfloat16" if info.exists() and re.search(r"\b(avx512|amx)_bf16\b", info.read_text()) else "auto"


OmegaConf.register_new_resolver("fast_precision", _fast_precision, replace=True)
OmegaConf.register_new_resolver("times", operator.mul, replace=True)
OmegaConf.register_new_resolver("per", lambda count, size: max(count // max(size, 1), 1), replace=True)
OmegaConf.register_new_resolver("policy_rate", _policy_rate, replace=True)


def compose(overrides: Sequence[str], config_dir: Path | None = None, settings: Values | None = None) -> Values:
    """Return the resolved config for these overrides.

    Groups are looked for among the built-in options first, and then in `config_dir`, or else in `./conf`.
    `settings` are stored values that replace the composed ones, and that other keys then follow.
    """
    mapped = [text for text in overrides if _FIELD.match(text)]
    values = _compose([parse(text) for text in overrides if text not in mapped], config_dir)
    values = _resolved(_with_fields(_merged(values, _escaped(settings or {})), mapped), config_dir)
    values["planner"].pop("full_tuning_rate", None)  # It only gives other keys their defaults.
    for key in (key_of(text).removeprefix("rl.") for text in overrides if text.startswith(("+rl.", "++rl."))):
        for part in ("advantage", "loss"):
            read = values["rl"][part].get(key, values["rl"].get(key)) == values["rl"].get(key)
            require(read, f"rl.{key} is not read; set rl.{part}.{key}")
    return values


def amend(stored: Values, overrides: Sequence[str], config_dir: Path | None = None) -> Values:
    """Return a resolved config under new overrides.

    A group override replaces its own section, and no other. `runtime=` chooses where the work is done, and keeps the
    precision, on which the results depend.
    """
    mapped = [text for text in overrides if _FIELD.match(text)]
    parsed = [parse(text) for text in overrides if text not in mapped]
    groups = [override for override in parsed if override.key_or_group in GROUPS]
    names = {override.key_or_group for override in groups}
    require("experiment" not in names, "experiment= is for `apex train`; the run already has its settings")
    require("algorithm" not in names, "algorithm only acts in `apex train`; leave it out")
    fresh = _compose(groups, config_dir) if groups else {}
    if "runtime" in names and "runtime" in stored:
        fresh["runtime"]["precision"] = _escaped(stored["runtime"]["precision"])
    kept = {section: node for section, node in _escaped(stored).items() if section not in names}
    values = copy.deepcopy(kept | {name: fresh[name] for name in names if name in fresh})
    for override in parsed:
        if override.key_or_group not in names:
            *parents, leaf = override.key_or_group.split(".")
            section: Any = values
            for name in parents:
                section = section.get(name) if isinstance(section, dict) else None
            if not isinstance(section, dict) or not (leaf in section or override.is_add() or override.is_force_add()):
                raise _unknown_key(override.key_or_group, values)
            section[leaf] = override.value()
    return _resolved(_with_fields(values, mapped), config_dir)


def linked_keys(stored: Values) -> list[str]:
    """Return those of `LINKS` that have the value of what they follow, and so were not set by hand."""
    numbers = OmegaConf.create()
    for key, value in flatten({name: stored.get(name) for name in _LINKED_SECTIONS}):
        if isinstance(value, int) and re.fullmatch(r"(method\.agent\.|\w+\.)?\w+", key):
            OmegaConf.update(numbers, key, value)
    linked = []
    for key, link in LINKS.items():
        if (value := OmegaConf.select(numbers, key)) is not None:
            OmegaConf.update(numbers, key, link)
            linked += [key] if OmegaConf.select(numbers, key, throw_on_resolution_failure=False) == value else []
            OmegaConf.update(numbers, key, value)
    return linked


def keys_in_own_option(choice: str, config_dir: Path | None) -> set[str]:
    """Return the keys that the user's own file sets, for an override such as `experiment=mine`."""
    name = f"{key_of(choice)}/{parse(choice).value()}.yaml"
    file = (config_dir or Path("conf")) / name
    if key_of(choice) not in GROUPS or any((folder / name).is_file() for folder in CONF_FOLDERS) or not file.is_file():
        return set()
    text = file.read_text(encoding="utf-8")
    prefix = "" if re.search(r"@package\s+_global_", text) else f"{key_of(choice)}."
    return {key for key, _ in flatten(yaml.safe_load(text) or {}, prefix)}


def without_cluster(stored: Values) -> Values:
    """Return a run's config without its cluster, so that its models can be used on any machine."""
    runtime = stored["runtime"]
    here = {"address": None, "train_workers": 0, "strategy": "ddp", "engines": None, "placement": "shared"}
    if runtime["address"]:
        here |= {
            key: value for key, value in compose([])["runtime"].items() if key in ("pool", "device", "tensor_parallel")
        }
    return stored | {"runtime": runtime | here}


def _merged(values: Any, settings: Any) -> Any:
    if not (isinstance(values, dict) and isinstance(settings, dict)):
        return settings
    return values | {key: _merged(values.get(key), inner) for key, inner in settings.items()}


def _with_fields(values: Values, overrides: Sequence[str]) -> Values:
    """Apply the overrides of `data.fields` and `data.corpus_fields`, whose keys need no `+` and values are text."""
    for text in overrides:
        _, section, name = key_of(text).split(".")
        require(section in values["data"], f"{key_of(text)} is for data in files; add data=files")
        values["data"][section] = (values["data"][section] or {}) | {
            name: _escaped(text.partition("=")[2].strip("'\""))
        }
    return values


def _compose(overrides: Sequence[Override], config_dir: Path | None) -> Values:
    """Run Hydra. The values still have their interpolations."""
    require(config_dir is None or config_dir.is_dir(), f"--config-dir {config_dir}: no such folder")
    base = yaml.load((CONF / "config.yaml").read_text(encoding="utf-8"), yaml.CSafeLoader)["defaults"]
    listed = {group: option for entry in base if isinstance(entry, dict) for group, option in entry.items()}
    dropped = {o.key_or_group for o in overrides if o.input_line == f"{o.key_or_group}=null"}
    dropped &= {group for group in GROUPS if listed.get(group) is None}
    lines = [override.input_line or "" for override in overrides if override.key_or_group not in dropped]
    for override in overrides:
        key = override.key_or_group
        require(key.split(".")[0] != "hydra", f"{key}: Hydra's own keys have no effect here; the run folder is `out`")
        named = key not in GROUPS or isinstance(override.value(), str) or key in dropped
        require(named, f"{key} is a group; give the name of one option, and set its keys as {key}.KEY=VALUE")
    folders = [*CONF_FOLDERS[1:], *filter(Path.is_dir, [config_dir or Path("conf")])]
    lines.append(f"hydra.searchpath=[{','.join(quote(f'file://{folder.resolve()}') for folder in folders)}]")
    # The groups that methods bring are off until they are chosen, and the base config does not know them.
    of_methods = sorted(GROUPS - set(listed))
    try:
        values = copy.deepcopy(_run_hydra(tuple(lines), tuple(of_methods), _file_states([CONF, *folders])))
        chosen = values.pop("hydra")["runtime"]["choices"]
        values["name"] = values["name"] or chosen.get("experiment") or chosen["data"]
        return {key: values[key] for key in sorted(values, key=of_methods.__contains__) if key not in dropped}
    except MissingConfigException as error:
        options = f"; choose from: {', '.join(error.options)}" if error.options else ""
        raise InputError(f"no config {error.missing_cfg_file!r}{options}") from error
    except (HydraException, OmegaConfBaseException, yaml.YAMLError) as error:
        if unknown := re.match(r"Could not override '([^']*)'", str(error)):
            groups = [override for override in overrides if override.key_or_group in GROUPS]
            known = _compose(groups, config_dir) if len(groups) < len(overrides) else {}
            raise _unknown_key(unknown[1], known) from error
        message = str(error)
        for override in overrides:
            line = override.input_line or ""
            if (shown := redacted_override(line)) != line:
                message = message.replace(line, shown).replace(str(override.value()), "<hidden>")
        raise InputError("config: " + " ".join(message.split())) from None


@lru_cache(64)
def _run_hydra(lines: tuple[str, ...], more_groups: tuple[str, ...], file_states: frozenset[object]) -> Values:
    """Return what Hydra composes. That is slow, so it is remembered for as long as the files stay as they are."""
    ConfigStore.instance().store("apex_run", {"defaults": [*({group: None} for group in more_groups), "config"]})
    with hydra.initialize_config_dir(str(CONF), version_base="1.3"):
        return cast(Values, OmegaConf.to_container(hydra.compose("apex_run", list(lines), return_hydra_config=True)))


def _file_states(folders: Sequence[Path]) -> frozenset[object]:
    found = (path for folder in folders for depth in ("*.yaml", "*/**/*.yaml") for path in folder.glob(depth))
    return frozenset((path, path.stat().st_mtime_ns, path.stat().st_size) for path in found if path.is_file())


def _resolved(values: Values, config_dir: Path | None) -> Values:
    try:
        plain = OmegaConf.to_container(OmegaConf.create(values), resolve=True, throw_on_missing=True)
    except MissingMandatoryValue as error:
        raise InputError(f"{error.full_key} has no value; add {error.full_key}=... to the command") from error
    except OmegaConfBaseException as error:
        raise InputError(f"{error.full_key}: {str(error).splitlines()[0]}") from error
    return _with_absolute_paths(cast(Values, plain), config_dir)


def _escaped(value: Any) -> Any:
    """Escape each `${`, which is plain text in a resolved config, so that no backslash before it undoes that."""
    if isinstance(value, dict):
        return {key: _escaped(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [_escaped(inner) for inner in value]
    return re.sub(r"(\\*)\$\{", lambda found: 2 * found[1] + "\\${", value) if isinstance(value, str) else value


def flatten(values: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each dotted key with its value."""
    if isinstance(values, Mapping) or (isinstance(values, list) and any(isinstance(v, Mapping) for v in values)):
        for key, value in values.items() if isinstance(values, Mapping) else enumerate(values):
            yield from flatten(value, f"{prefix}{key}.")
    else:
        yield prefix[:-1], values


def differences(before: Values, after: Values) -> str:
    """Describe the first few differences between two configs, with secrets hidden, or return "" for none."""
    old, new = ({key: redacted(v, tuple(key.split("."))) for key, v in flatten(side)} for side in (before, after))
    changed = [key for key in {**old, **new} if old.get(key) != new.get(key)]
    shown = "; ".join(f"{key} was {old.get(key)!r} and is now {new.get(key)!r}" for key in changed[:3])
    return shown + ("; and more" if changed[3:] else "")


def _unknown_key(key: str, values: Values) -> InputError:
    if key in ("data.train", "data.eval", "data.val", "data.corpus"):
        return InputError(f"unknown config key {key} for this data; add data=files and data.eval=FILE to read files")
    close = difflib.get_close_matches(key, [name for name, _ in flatten(values)] + sorted(GROUPS), n=1)
    return InputError(
        f"unknown config key {key}; " + (f"did you mean {close[0]}?" if close else "`apex train --cfg` lists the keys")
    )


def _with_absolute_paths(values: Values, config_dir: Path | None) -> Values:
    """Make paths absolute, so that a stored config means the same from any folder.

    A plug-in's file that is not in the current folder may stand beside `config_dir`.
    """

    def absolute(key: str, value: Any) -> Any:
        if isinstance(value, dict):
            served = "url" in value  # Its `model` is then the server's name for one, and no path.
            return {k: inner if served and k == "model" else absolute(k, inner) for k, inner in value.items()}
        if isinstance(value, list):
            return [absolute(key, item) for item in value]
        if key == "_target_" and isinstance(value, str) and ".py:" in value:
            path, _, name = value.rpartition(":")
            file, beside = Path(path).expanduser(), (config_dir or Path("conf")).absolute().parent / path
            return f"{beside if beside.is_file() and not file.is_file() else file.absolute()}:{name}"
        return _if_a_path(value) if key in _PATH_KEYS else value

    values = {key: absolute(key, value) for key, value in values.items()}
    if isinstance(cache := values.get("cache"), dict):
        if isinstance(cache.get("path"), str):
            cache["path"] = str(Path(cache["path"]).expanduser().absolute())
        if isinstance(semantic := cache.get("semantic"), dict):  # Any of its keys may name another run's model.
            semantic |= {key: _if_a_path(value) for key, value in semantic.items() if key != "_target_"}
    return values


def _if_a_path(value: Any) -> Any:
    """Resolve a value that names an existing file or folder, and return any other as it is."""
    is_path = isinstance(value, str) and value and Path(value).expanduser().exists()
    return str(Path(value).expanduser().resolve()) if is_path else value
