"""`apex export`: a run's models as plain Hugging Face folders, each with the prompts that it was trained on."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import torch

from apex.agents.plan_format import PlanFormat
from apex.core.errors import InputError, require
from apex.core.storage import explaining_a_full_disk, replacing, write_json
from apex.models import LanguageModel
from apex.runs.folder import FORMAT, RunFolder
from apex.runs.schema import Config, validate
from apex.training import Checkpoints


def export(
    run: Path, out: Path, roles: Sequence[str] = (), dtype: str = "float32", step: int | None = None
) -> list[Path]:
    """By default the planner and the executor. With `step`, the planner is that checkpoint of RL."""
    source, out = RunFolder(run), out.expanduser().absolute()
    config = validate(source.config())
    have = [role for role in ("planner", "executor", "warm_start") if source.model(role).is_dir()]
    kept = Checkpoints(source.checkpoints("rl"), 1)
    steps = ", ".join(map(str, kept.steps())) or "none"
    require(step is None or step in kept.steps(), f"--step {step}: {source.path} has RL checkpoints of steps: {steps}")
    roles = list(dict.fromkeys(roles or ["planner", *(["executor"] if "executor" in have else [])]))
    for role in roles:
        known = role in have or (role == "planner" and step is not None)
        require(known, f"{source.path}: has no models/{role}; finish the run, or give --step (it has: {steps})")
    require(not out.exists() or (out.is_dir() and not any(out.iterdir())), f"--out {out}: give an empty or new folder")
    try:
        with explaining_a_full_disk(out), replacing(out) as temporary:
            for role in roles:
                if role == "planner" and step is not None:
                    model = LanguageModel.load(str(source.model("warm_start")), "cpu")
                    model.tune(config.rl.tuning)
                    kept.load(step, {f"weights/{name}": w.detach() for name, w in model.trainable().items()})
                else:
                    model = LanguageModel.load(str(source.model(role)), "cpu")
                model.save(temporary / role, getattr(torch, dtype))
                write_json(temporary / role / "prompts.json", {"format": FORMAT} | _prompts(config, role, model))
    except OSError as error:
        raise InputError(f"--out {out}: cannot be written ({error.strerror}); give another folder") from error
    return [out / role for role in roles]


def _prompts(config: Config, role: str, model: LanguageModel) -> dict[str, str]:
    if role == "executor":
        return asdict(config.executor.prompts)
    separator = PlanFormat.suiting(model.codec, config.planner.max_steps).separator
    return {"plan": config.planner.prompt, "step_separator": separator}
