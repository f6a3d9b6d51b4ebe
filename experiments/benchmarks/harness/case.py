"""What both trainers are given, and what is measured of each."""

import random
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch

from apex.models.language_model import Precision
from experiments.benchmarks.harness.hardware import peak_bytes
from experiments.benchmarks.harness.processes import await_turn, end_turn

PROMPT = (
    "Break the question into simple steps, one per line. "
    "Write #1 for the answer of step 1, #2 for step 2, and so on.\nQuestion: {question}"
)
LEARNING_RATE = 1e-6
LORA_ALPHA = 32
PHASES = ("sample", "score", "update")


@dataclass(frozen=True)
class Case:
    model: str
    device: str
    questions: tuple[tuple[str, ...], ...]
    """Of each step."""
    samples: int
    max_new_tokens: int
    lora_rank: int
    precision: Precision = "auto"
    recipe: tuple[str, ...] = ()
    """The overrides of an environment. With them, its prompt and reward are used, and `questions` holds its ids."""


def rewards(count: int, step: int) -> list[float]:
    """Drawn at random, so that no group ties, even one whose samples are all the same."""
    draw = random.Random(step)
    return [draw.random() for _ in range(count)]


class Meter:
    """Times the steps of a trainer, and counts the tokens that really pass through its network."""

    def __init__(self, network: Any, device: str) -> None:
        self._device = device
        self._step: dict[str, float] = defaultdict(float)
        self.steps: list[dict[str, float]] = []
        self._tokens = torch.zeros(2, dtype=torch.long, device=device)  # On the device, so a CUDA graph counts too.
        network.get_input_embeddings().register_forward_pre_hook(self._count)

    def add(self, key: str, amount: float) -> None:
        self._step[key] += amount

    def start_step(self) -> None:
        await_turn()
        self._tokens.zero_()
        self._step = defaultdict(float, started=self._now())

    def end_step(self) -> None:
        step = self._step
        step["seconds"] = self._now() - step.pop("started")
        step["update"] = step["seconds"] - step["sample"] - step["score"]
        step["decoded_tokens"], step["trained_tokens"] = self._tokens.tolist()
        self.steps.append(dict(step))
        end_turn()

    def timing(self, phase: str, function: Callable[..., Any]) -> Callable[..., Any]:
        return self._timed(phase)(function)

    def finish(self) -> "Measurement":
        await_turn()  # Cleaning up must not slow the other side's last step.
        return Measurement(self.steps, peak_bytes(self._device))

    @contextmanager
    def _timed(self, phase: str) -> Iterator[None]:
        started = self._now()
        yield
        self.add(phase, self._now() - started)

    def _count(self, module: Any, inputs: tuple[torch.Tensor, ...]) -> None:
        self._tokens[int(torch.is_grad_enabled())].add_(inputs[0].numel())

    def _now(self) -> float:
        if self._device == "cuda":
            torch.cuda.synchronize()
        return time.perf_counter()


@dataclass(frozen=True)
class Measurement:
    steps: list[dict[str, float]]
    peak_bytes: int
