"""The options that the step benchmarks share, and the case that they describe."""

import argparse
import json
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import cycle, islice
from pathlib import Path
from typing import Any

from transformers import AutoConfig
from transformers.utils.logging import disable_progress_bar, set_verbosity_error

import apex
from apex.config.overrides import quote
from apex.core import InputError
from apex.core.errors import require
from apex.models.loading import pick_device, pretrained
from envs.datasets import World
from experiments.benchmarks.harness import models
from experiments.benchmarks.harness.case import Case
from experiments.benchmarks.harness.processes import OUT_OF_MEMORY, isolated

_WARM_START_QUESTIONS = 256
_BUDGETS = {"cpu": (1024, 16384), "cuda": (8192, 131072)}


def positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def step_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    add, source = parser.add_argument, parser.add_mutually_exclusive_group().add_argument
    source("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a chat model's name or folder")
    source("--shape", choices=models.SHAPES, help="random weights of this shape, with no download")
    add("--warm-start", action="store_true", help=f"first train the model on {_WARM_START_QUESTIONS} gold plans")
    add("--data", nargs="+", metavar="FILE", help="real questions, with planner=few_shot and --reward")
    add("--reward", default="plan_only", help="with --data: a scheme that runs no plan (plan_only)")
    add("--precision", choices=("auto", "float32", "bfloat16"), default="auto", help="of both trainers")
    add("--device", choices=("cpu", "cuda"), default="cpu")
    add("--questions", type=positive, default=4, help="per step (4)")
    add("--samples", type=positive, default=8, help="per question (8)")
    add("--max-new-tokens", type=positive, help="(48, or with --data the planner's own)")
    add("--lora-rank", type=positive, default=0, help="(none: all weights are tuned)")
    add("--steps", type=positive, default=3, help="timed steps, after one that warms up (3)")
    add("--micro-batch-tokens", type=positive, help="of our update (1024 on cpu, 8192 on cuda)")
    add("--batch-tokens", type=positive, help="of our sampling (16384 on cpu, 131072 on cuda)")
    return parser


@contextmanager
def open_case(options: argparse.Namespace, questions: int) -> Iterator[Case]:
    """With `questions` a step, from the generated world. A model made for the case lasts as long as this does."""
    require(options.samples > 1, "--samples must be 2 or more")
    pick_device(options.device)
    train = World().load().train
    taught, asked = train[:_WARM_START_QUESTIONS], [example.question for example in train[_WARM_START_QUESTIONS:]]
    with tempfile.TemporaryDirectory() as folder:
        model = options.model
        if options.shape:
            model = f"{folder}/random"
            isolated(models.save_random, options.shape, asked, Path(model), options.device)
        require(
            not pretrained(AutoConfig, model).is_encoder_decoder,
            f"--model {model}: TRL trains no encoder-decoder; give a chat model",
        )
        if options.warm_start:
            isolated(models.save_warm_started, model, options.device, taught, Path(folder, "warm"))
            model = f"{folder}/warm"
        recipe, longest = tuple[str, ...](), options.max_new_tokens or 48
        if options.data:
            require(not options.shape, "random weights earn no real reward, so every group would tie; give --model")
            recipe = ("planner=few_shot", f"planner.model={quote(model)}", f"reward={options.reward}")
            recipe += (f"data.train=[{','.join(map(quote, options.data))}]",)
            recipe += (f"runtime.precision={options.precision}",)
            with apex.load_environment(*recipe) as environment:
                asked = list(environment.dataset("train").shuffle(seed=0)["id"])
                longest = options.max_new_tokens or environment.max_new_tokens
        options.max_new_tokens = longest
        stream = cycle(asked)
        steps = tuple(tuple(islice(stream, questions)) for _ in range(options.steps + 1))
        yield Case(model, options.device, steps, options.samples, longest, options.lora_rank, options.precision, recipe)


def budgets(options: argparse.Namespace) -> dict[str, int]:
    update, sampling = _BUDGETS[options.device]
    return {
        "micro_batch_tokens": options.micro_batch_tokens or update,
        "batch_tokens": options.batch_tokens or sampling,
    }


def described(options: argparse.Namespace) -> dict[str, Any]:
    keys = ("warm_start", "device", "questions", "samples", "max_new_tokens", "lora_rank", "steps")
    real = {"data": [Path(file).name for file in options.data], "reward": options.reward} if options.data else {}
    return {"model": options.shape or options.model} | real | {key: getattr(options, key) for key in keys}


def run(
    parser: argparse.ArgumentParser,
    measure: Callable[[argparse.Namespace], dict[str, Any]],
    show: Callable[[dict[str, Any]], str],
) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    options = parser.parse_args()
    os.environ["HF_HUB_DISABLE_PROGRESS_BARS"] = "1"  # For the processes that it starts.
    disable_progress_bar()
    set_verbosity_error()
    try:
        result = measure(options)
    except InputError as error:
        parser.exit(2, f"error: {error}\n")
    except OUT_OF_MEMORY:
        parser.exit(1, "error: out of memory; lower --micro-batch-tokens, --batch-tokens or --trl-micro-batch\n")
    print(json.dumps(result, indent=1) if options.json else show(result))
