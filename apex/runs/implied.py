"""Composing a command's config with what its data files and its models imply."""

import logging
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

from transformers import AutoTokenizer

from apex.config.compose import Values, compose, differences, flatten, keys_in_own_option
from apex.config.overrides import implying_files, key_of, parse, quote, within
from apex.config.schema import own_sections
from apex.config.trust import check_stored, split_consent
from apex.core import InputError
from apex.core.errors import require
from apex.models.loading import pretrained, read_config
from apex.models.memory import ModelSize
from apex.runs.model_card import read_settings
from apex.runs.models import starting_model

log = logging.getLogger(__name__)
ROLES = ("planner", "executor")
_FULLY_TUNED = 4e8
"""The most weights of a model that `chat`'s learning rates suit without LoRA."""
_LORA = {
    "planner": ("planner.sft.tuning.lora_rank=32", "rl.tuning.lora_rank=32", "rl.optimizer.learning_rate=2e-5"),
    "executor": ("executor.sft.tuning.lora_rank=32",),
}


def configure(overrides: Sequence[str], config_dir: Path | None = None, option: str = "chat") -> Values:
    """Return a command's config. A model that this package trained brings its settings, and the user's own win.

    `option` is that of `planner` and `executor` for a chat model.
    """
    overrides, trusted = split_consent(overrides)
    implied = with_implied_groups(overrides, config_dir, option)
    values, carried = compose(implied, config_dir), Values()
    for role in (*ROLES, *own_sections(values)):
        name = values[role].get("model") if isinstance(values[role], dict) else None
        if isinstance(name, str) and (settings := _settings_for(role, name, values)):
            settings = _without(settings, _chosen_keys(overrides, config_dir))
            check_stored(settings, Path(name), trusted)
            carried |= settings
    if not carried:
        return values
    defaults, values = values, compose(implied, config_dir, carried)
    if changed := differences(defaults, values):
        log.info("taking the models' own settings: %s", changed)
    return values


def with_implied_groups(overrides: Sequence[str], config_dir: Path | None = None, option: str = "chat") -> list[str]:
    """Add `data=files` for data files, and `planner=` or `executor=` with this option for a chat model.

    A chat model would otherwise get T5's prompts, and learning rates that ruin it. A large one also gets LoRA.
    """
    overrides = implying_files(overrides)
    given = {key_of(text): text for text in overrides}
    for role, name in named_models(overrides).items():
        if role not in given and chats(model := starting_model(name, role)):
            recipe = compose([given["experiment"]] if "experiment" in given else [], config_dir)
            if recipe[role]["model"].startswith("google/flan-t5"):
                large = option == "chat" and ModelSize.named(model).weights > _FULLY_TUNED
                group = "chat" if role in read_settings(model) else option  # A trained model needs no examples.
                overrides = [f"{role}={group}", *(_LORA[role] if large else ()), *overrides]
    return overrides


def named_models(overrides: Sequence[str]) -> dict[str, str]:
    """Return the planner and the executor that the overrides name."""
    given = {key_of(text): text for text in overrides if "=" in text}
    names = {role: str(parse(given[key]).value()) for role in ROLES if (key := f"{role}.model") in given}
    return {role: str(Path(name).expanduser()) if name.startswith("~") else name for role, name in names.items()}


def planning_groups(planner: str) -> list[str]:
    """Return the groups without which a trained planner would not be asked as it was taught."""
    settings = read_settings(starting_model(planner, "planner"))
    if "stepwise" in settings:
        return ["stepwise=t5", "method=stepwise"]
    return [f"method={quote(str(settings['method'].get('name')))}"] if "method" in settings else []


def chats(model: str) -> bool:
    """Whether a model has a chat template. A wrong name is reported later, with its key."""
    with suppress(InputError):
        if not read_config(model).is_encoder_decoder:
            return bool(pretrained(AutoTokenizer, model).chat_template)
    return False


def _settings_for(role: str, name: str, values: Values) -> Values:
    """Return those of a model's settings that bear on this role in this config."""
    settings = read_settings(starting_model(name, role))
    if role not in settings:
        return {}
    sections = [role]
    if role == "planner":
        steps = "stepwise" in settings
        kind, fix = ("ask step by step", "stepwise") if steps else ("write whole plans", "planner")
        require(
            steps == bool(values.get("stepwise")) or values["planner"]["sft"]["epochs"],
            f"planner.model: {name} was taught to {kind}, and this run does otherwise; choose a recipe like "
            f"method={fix}'s, or teach it anew with planner.sft.epochs above 0",
        )
        sections += ["stepwise"] if steps and values.get("stepwise") else []
        sections += ["method"] if settings.get("method", {}).get("name") == values["method"]["name"] else []
    return {section: settings[section] for section in sections}


def _chosen_keys(overrides: Sequence[str], config_dir: Path | None) -> set[str]:
    """Return the keys that the user has set: by an override, in a file of their own, or by choosing a role's option.

    An option such as `planner=chat` sets the keys in which it differs from the default one, which sets them all.
    """
    given = {key_of(text): text for text in overrides}
    chosen = {key for key in given if "." in key}
    for group in given.keys() - chosen:
        chosen |= keys_in_own_option(given[group], config_dir)
        if group in ROLES:
            option = flatten(compose([given[group]], config_dir)[group], f"{group}.")
            default = dict(flatten(compose([], config_dir)))
            chosen |= {key for key, value in option if default.get(key) != value} or {group}
    return chosen


def _without(node: Values, keys: Collection[str], prefix: str = "") -> Values:
    """Return nested settings without these dotted keys. A list, or a part with its `_target_`, goes as a whole."""
    kept = {}
    for name, value in node.items():
        key = f"{prefix}{name}"
        if within(key, keys) or f"{key}._target_" in keys:
            continue
        if isinstance(value, dict):
            kept[name] = _without(value, keys, f"{key}.")
        elif not any(within(chosen, [key]) for chosen in keys):
            kept[name] = value
    return kept
