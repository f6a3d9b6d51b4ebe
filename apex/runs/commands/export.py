"""`apex export`: a run's models as plain Hugging Face folders, each with the settings that it was trained with."""

import shutil
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from apex.agents.plan_format import PlanFormat
from apex.config.schema import Config, validate
from apex.core import Chat
from apex.core.errors import InputError, require
from apex.io.storage import explaining_a_full_disk, replacing, write_json
from apex.models import LanguageModel
from apex.runs.folder import RunFolder
from apex.runs.model_card import export_card
from apex.training import Checkpoints

FORMAT = 1


def export(
    run: Path, out: Path, roles: Sequence[str] = (), dtype: str = "float32", step: int | None = None
) -> list[Path]:
    """Write the models of these roles, by default those that answer questions, and return their folders.

    With `step`, the planner is that checkpoint of RL.
    """
    source, out = RunFolder(run), out.expanduser().absolute()
    config = validate(source.config())
    have = sorted(path.parent.name for path in source.path.glob("models/*/config.json"))
    answering = ["executor", *(role for role in have if role in config.sections or role == config.method.sieve)]
    trained_by_rl = ["planner"] if "executor" in source.manifest()["stages"] else ["planner", "executor"]
    kept = Checkpoints(source.checkpoints("rl"), 1)
    steps = ", ".join(map(str, kept.steps())) or "none"
    require(step is None or step in kept.steps(), f"--step {step}: {source.path} has RL checkpoints of steps: {steps}")
    roles = list(dict.fromkeys(roles or ["planner", *(role for role in answering if role in have)]))
    for role in roles:
        require(role in (*have, "planner", "executor"), f"--role {role}: choose from {', '.join(have)}")
        known = role in have or (role == "planner" and step is not None)
        require(known, f"{source.path}: has no models/{role}; finish the run, or give --step (it has: {steps})")
    is_empty = out.is_dir() and all(entry.name.startswith(".") for entry in out.iterdir())
    require(is_empty or not out.exists(), f"--out {out}: give an empty or new folder")
    try:
        with explaining_a_full_disk(out), ExitStack() as writing:
            # A folder that is there stays, as it may be a mount point or the current one.
            parent = out if is_empty else writing.enter_context(replacing(out))
            for role in roles:
                target = writing.enter_context(replacing(parent / role))
                if step is not None and role in trained_by_rl and not kept.is_trimmed(step):
                    model = LanguageModel.load(str(source.model("warm_start")), "cpu")
                    model.tune(config.rl.tuning)
                    kept.load(step, {f"weights/{name}": w.detach() for name, w in model.trainable().items()})
                else:
                    model = LanguageModel.load(str(source.model(role)), "cpu")
                model.save(target, getattr(torch, dtype))
                write_json(target / "prompts.json", {"format": FORMAT} | _prompts(config, role, model))
                export_card(source, role, target)
                if (settings := source.model(role) / f"{role}.json").is_file():
                    shutil.copy(settings, target)
    except OSError as error:
        raise InputError(f"--out {out}: cannot be written ({error.strerror}); give another folder") from error
    return [out / role for role in roles]


def _prompts(config: Config, role: str, model: LanguageModel) -> dict[str, Any]:
    """Return a model's prompts, from the section or the sieve of its name, or else as the planner has them."""
    own = config.sections.get(role) or config.sieves.get(role) or {}
    if role == "executor":
        return asdict(config.executor.prompts) | _chat(config.executor.chat)
    if prompts := own.get("prompts") or own.get("lists"):
        return dict(prompts)
    if config.stepwise:
        return asdict(config.stepwise.prompts)
    separator = PlanFormat.for_vocabulary(model.codec, config.planner.max_steps).separator
    return {"plan": own.get("prompt", config.planner.prompt), "step_separator": separator} | (
        {} if own else _chat(config.planner.chat)
    )


def _chat(chat: Chat) -> dict[str, Any]:
    return {} if chat == Chat() else {"chat": asdict(chat)}
