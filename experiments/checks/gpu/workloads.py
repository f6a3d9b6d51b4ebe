"""What one trainer of a recipe computes in a step of each stage, read from the recipe's config."""

import math
from dataclasses import dataclass, replace
from typing import Self

from apex.config.compose import compose
from apex.config.schema import RlConfig, validate
from apex.config.targets import factory
from apex.core.errors import require
from apex.training import DpoSettings, SftSettings
from experiments.benchmarks.harness.models import SHAPES

RECIPES = ("qwen_24gb", "qwen_80gb", "qwen", "apex_3b", "globalrag_3b", "apex_7b", "globalrag_7b", "pro_step_7b")
_QUESTION_TOKENS = 128
"""What is assumed of a prompt besides its passages: chat template, instruction, question and known facts."""


@dataclass(frozen=True)
class Workload:
    """One step of one trainer, with every passage and reply as long as the recipe allows."""

    shape: str
    settings: RlConfig | SftSettings | DpoSettings
    activation_checkpointing: bool
    prompts: int
    """The trainer's share of the step's questions, demonstrations or pairs."""
    replies: int
    """To each prompt."""
    prompt_tokens: int
    reply_tokens: int

    def with_lora(self, rank: int) -> Self:
        return replace(self, settings=replace(self.settings, tuning=replace(self.settings.tuning, lora_rank=rank)))

    def toy(self) -> Self:
        """The same settings, on a tiny model and a few short turns."""
        return replace(self, shape="tiny", prompts=2, prompt_tokens=12, reply_tokens=4)


def workloads(recipe: str) -> dict[str, Workload]:
    """The workload of each stage of `experiment=RECIPE` that trains a model."""
    config = validate(compose([f"experiment={recipe}"]))
    planner, executor, runtime = config.planner, config.executor, config.runtime

    def stage(model: str, settings: RlConfig | SftSettings | DpoSettings, passages: int, reply: int) -> Workload:
        """`passages` and `reply` are in tokens."""
        if isinstance(settings, RlConfig):
            batch, replies = settings.questions, settings.samples
        else:
            batch, replies = settings.batch_size, 2 if isinstance(settings, DpoSettings) else 1
        share, prompt = math.ceil(batch / max(runtime.trainers, 1)), _QUESTION_TOKENS + passages
        return Workload(_shape(model), settings, runtime.activation_checkpointing, share, replies, prompt, reply)

    plan = (config.stepwise or planner).max_new_tokens
    read = (executor.passages + 1) * executor.max_passage_tokens  # The last round shows the first passage again.
    stages = {
        "warm_start": stage(planner.model, planner.sft, 0, plan),
        "executor": stage(executor.model, executor.sft, read, executor.max_new_tokens),
    }
    prm, dpo = (factory(key, config.sections[key])() if key in config.sections else None for key in ("prm", "dpo"))
    if prm:
        reviewed = prm.prompts.passages * prm.prompts.max_passage_tokens
        stages["prm"] = stage(prm.model or planner.model, prm.sft, reviewed, prm.prompts.max_new_tokens)
    return stages | {"dpo" if dpo else "rl": stage(planner.model, dpo or config.rl, 0, plan)}


def _shape(model: str) -> str:
    name = model.rpartition("/")[2].lower().removesuffix("-instruct")
    require(name in SHAPES, f"the shape of {model} is not known; add it to SHAPES in benchmarks/models.py")
    return name
