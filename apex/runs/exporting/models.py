"""A run's models as plain Hugging Face folders, with their settings and a model card."""

import shutil
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from apex.agents.plan_format import PlanFormat
from apex.config.schema import Config, validate
from apex.core import Chat
from apex.core.errors import require
from apex.io.storage import write_json, write_text
from apex.models import LanguageModel
from apex.runs.export_folder import AGENT_FILE
from apex.runs.exporting.agent import agent_record
from apex.runs.exporting.output import new_folder
from apex.runs.exporting.readme import model_card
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
    needed = {"planner", *answering} - ({"executor"} if "url" in config.engine else set())
    is_whole = needed <= {*roles} and (not config.controller or source.model("controller").is_dir())
    with new_folder(out) as writing:
        for role in roles:
            if step is not None and role in trained_by_rl and not kept.is_trimmed(step):
                model = LanguageModel.load(str(source.model("warm_start")), "cpu")
                model.tune(config.rl.tuning)
                kept.load(step, {f"weights/{name}": w.detach() for name, w in model.trainable().items()})
            else:
                model = LanguageModel.load(str(source.model(role)), "cpu")
            model.save(target := writing(role), getattr(torch, dtype))
            write_json(target / "prompts.json", {"format": FORMAT} | _prompts(config, role, model))
            export_card(source, role, target)
            if (settings := source.model(role) / f"{role}.json").is_file():
                shutil.copy(settings, target)
        write_text(writing("README.md"), model_card(source, roles, is_whole, step))
        if is_whole:
            if config.controller:
                shutil.copytree(source.model("controller"), writing("controller"))
            shutil.copyfile(source.trained_on, writing(source.trained_on.name))
            write_json(writing(AGENT_FILE), agent_record(source))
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
