"""Measures a workload's step, with the trainer that `apex train` uses, on random weights and random text."""

import math
import random
import string
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch

from apex.config.schema import RlConfig
from apex.config.targets import factory
from apex.core import Turn
from apex.models import LanguageModel
from apex.models.fast.probe import packs
from apex.models.loading import free_memory, has_bfloat16
from apex.rl.advantages import centred
from apex.rl.records import Batch
from apex.rl.update import PolicyUpdate
from apex.training import Demonstration, DpoSettings, DpoTrainer, Preference, SftTrainer
from apex.training.distributed_context import DistributedContext
from experiments.benchmarks.harness.case import rewards
from experiments.benchmarks.harness.hardware import peak_bytes
from experiments.benchmarks.harness.models import SHAPES, random_network, train_tokenizer
from experiments.checks.gpu.workloads import Workload

Step = Callable[[int], dict[str, float]]
_LEFT_OVER_BYTES = 2**28
"""What torch may keep for itself once a model is gone, such as the workspaces of its matrix products."""
_WARM_UP_GROUPS = 8
"""RL's first step only has to make AdamW's state and load the kernels, which a few groups do."""


def measure(workload: Workload, device: str) -> dict[str, Any]:
    """Say whether the workload fits on the device and, if so, what it takes."""
    try:
        return {"outcome": "measured"} | _measure(workload, device)
    except torch.OutOfMemoryError as error:
        message = str(error)
    free_memory()
    if torch.cuda.memory_allocated() > _LEFT_OVER_BYTES:
        raise torch.OutOfMemoryError(message)  # The next workload needs another process.
    return {"outcome": "out_of_memory", "error": message}


def _measure(workload: Workload, device: str) -> dict[str, Any]:
    """Time the second step, in which AdamW's state exists. The peak is over both steps."""
    cuda = device == "cuda"
    free_memory()
    if cuda:
        torch.cuda.reset_peak_memory_stats()
    network = random_network(SHAPES[workload.shape], device)
    tokenizer = train_tokenizer([], 0)  # With no merges, a letter is a token.
    tokenizer.chat_template = None  # The workload counts it among a prompt's tokens.
    model = LanguageModel(network, tokenizer, has_bfloat16(torch.device(device)))
    step = _step(model, workload)
    for number in (1, 2):
        started = time.perf_counter()
        metrics = step(number)
        if cuda:
            torch.cuda.synchronize()
        seconds = time.perf_counter() - started
        if not 0 < metrics["grad_norm"] < math.inf:
            raise FloatingPointError(f"the gradient's norm is {metrics['grad_norm']} in step {number}")
    return {
        "step_seconds": seconds,
        "peak_gb": peak_bytes(device) / 1e9,
        "reserved_gb": torch.cuda.max_memory_reserved() / 1e9 if cuda else None,
        "weights": network.num_parameters(),
        "trained_weights": network.num_parameters(only_trainable=True),
        "packed": packs(model),
    }


def _step(model: LanguageModel, workload: Workload) -> Step:
    settings, workers, draw = workload.settings, DistributedContext(workload.activation_checkpointing), random.Random(0)

    def letters(count: int) -> str:
        return "".join(draw.choices(string.ascii_letters, k=count))

    prompts = [letters(workload.prompt_tokens) for _ in range(workload.prompts)]
    replies = [[letters(workload.reply_tokens - 1) for _ in range(workload.replies)] for _ in prompts]
    groups = [model.codec.turns([prompt] * len(own), own) for prompt, own in zip(prompts, replies, strict=True)]
    if isinstance(settings, RlConfig):
        return _rl_step(model, groups, settings, workers)
    if isinstance(settings, DpoSettings):
        pairs = [Preference((chosen,), (rejected,)) for chosen, rejected in groups]
        return DpoTrainer(model, pairs, replace(settings, batch_size=len(pairs), decay=False), workers=workers).step
    shown = [Demonstration(prompt, reply) for prompt, (reply,) in zip(prompts, replies, strict=True)]
    return SftTrainer(model, shown, [], replace(settings, batch_size=len(shown), decay=False), workers=workers).step


def _rl_step(model: LanguageModel, groups: list[list[Turn]], settings: RlConfig, workers: DistributedContext) -> Step:
    """The update alone. No group ties, so no sample is skipped."""
    model.tune(settings.tuning)
    loss = factory("rl.loss", settings.loss, positional=1).bound()
    update, size = PolicyUpdate(model, settings, workers=workers, loss=loss), settings.samples
    how = settings.advantage["scale_advantages"], settings.advantage["baseline"]

    def step(number: int) -> dict[str, float]:
        turns = [turn for group in (groups[:_WARM_UP_GROUPS] if number == 1 else groups) for turn in group]
        drawn = rewards(len(turns), number)
        advantages = [value for at in range(0, len(drawn), size) for value in centred(drawn[at : at + size], *how)]
        return update(Batch(number, turns, advantages, len(turns[0].ids), settings.temperature))

    return step
