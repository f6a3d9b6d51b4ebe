"""The part that runs a whole `apex train` on the generated world, from a small Qwen2 model with random weights.

The world's eval set has entities that training never shows, so the model scores only if it learns to copy names.
"""

import json
import logging
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from logging.handlers import BufferingHandler
from pathlib import Path
from statistics import fmean
from typing import Any

from apex.cli.main import main as apex
from apex.config.compose import compose
from apex.config.overrides import quote
from apex.config.targets import factory
from apex.runs.folder import RunFolder
from experiments.benchmarks.harness.models import SYSTEM_PROMPT, Shape, random_network, train_tokenizer
from experiments.checks.gpu.options import CheckFailed, Options, Record

LEAST_F1_GAIN = 0.4
"""By this much the trained agents' F1 on eval must pass the untrained ones'."""
_VOCABULARY = 1152
"""Enough for the world's words and the halves of its names. With more, a whole training name would become a token."""
_RECIPE = (
    "runtime=inline planner=chat executor=chat runtime.sft_checkpoint_every=1000 "
    "data=planned_world executor.question_passages=0 executor.max_new_tokens=16 planner.max_new_tokens=80 "
    # Neither this reward nor the metrics need a pretrained model.
    "reward=no_gold_plans schedule=constant evaluation.plan_metrics.plan_f1=null "
    "+reward.terms.structure={_target_:rewards.Weighted,weight:2.0,term:{_target_:rewards.Structure}} "
    # A well-trained planner still errs at this temperature, which leaves RL something to gain.
    "rl.temperature=1.3 algorithm=grpo rl.tuning.embeddings=true"
)
_SFT = "share=1 decay=true validations_per_epoch=1 patience=3 tuning.embeddings=true optimizer.warmup_steps=50"
_UNTRAINED = (
    "planner.sft.epochs=0 executor.sft.epochs=0 rl.steps=0 evaluation.blame=false "
    "evaluation.rows.single_shot=null evaluation.rows.warm_start=null evaluation.rows.gold_plan=null"
)


@dataclass(frozen=True)
class Scale:
    shape: Shape
    questions: int
    """Of the training set."""
    rl_questions: int
    """Every step of RL has the same ones, so that the luck of the draw hides no gain in its reward."""
    sft: str
    """Overrides of both agents' `sft` sections."""
    overrides: str


SCALES = {
    "full": Scale(
        Shape(_VOCABULARY, 256, 768, 5, 8, 4, initializer_range=0.04),
        24_000,
        48,
        "optimizer.learning_rate=1.5e-3",
        "planner.sft.epochs=2 planner.sft.batch_size=48 executor.sft.epochs=6 executor.sft.batch_size=96 "
        "data.val_size=120 data.eval_size=320 rl.steps=30 rl.samples=8 rl.optimizer.learning_rate=1e-4",
    ),
    "small": Scale(
        Shape(_VOCABULARY, 96, 192, 3, 4, 4, initializer_range=0.06),
        12_000,
        12,
        "batch_size=16 optimizer.learning_rate=3e-3",
        "planner.sft.epochs=0.8 executor.sft.epochs=1.5 evaluation.blame=false rl.steps=18 rl.samples=8",
    ),
    "toy": Scale(
        Shape(_VOCABULARY, 32, 64, 1, 2, 1),
        16,
        2,
        "epochs=1 batch_size=16",
        "data.val_size=2 data.eval_size=4 planner.max_new_tokens=8 executor.max_new_tokens=4 rl.steps=2 rl.samples=2",
    ),
}


def check(options: Options, record: Record) -> None:
    scale, warnings = SCALES[options.size], BufferingHandler(10_000)
    logging.getLogger("apex.models").addHandler(warnings)  # It warns of each fast path that a model cannot take.
    overrides = [*_RECIPE.split(), f"runtime.device={options.device}", f"data.train_size={scale.questions}"]
    overrides += [f"{role}.sft.{text}" for role in ("planner", "executor") for text in f"{_SFT} {scale.sft}".split()]
    overrides += [f"rl.{key}={scale.rl_questions}" for key in ("questions", "max_questions")] + scale.overrides.split()
    record({"shape": asdict(scale.shape), "overrides": overrides})
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        train_tokenizer(_texts(compose(overrides)), _VOCABULARY).save_pretrained(folder / "random")
        random_network(scale.shape, "cpu").save_pretrained(folder / "random")
        models = [f"{role}.model={quote(str(folder / 'random'))}" for role in ("planner", "executor")]
        before = _scores(_train([*overrides, *models, *_UNTRAINED.split()], folder / "untrained"))["planner"]
        record({"before": before})
        run = _train([*overrides, *models], folder / "trained")
        rows, metrics, stages = _scores(run), run.read_metrics(), run.manifest()["stages"]
    rewards = [line["reward"] for line in metrics if line["stage"] == "rl" and line["step"]]
    unmet = unmet_criteria(before["f1"], rows["planner"]["f1"], rewards)
    record(
        {
            "after": rows["planner"],
            "learnt": not unmet,
            "rows": rows,
            "executor_steps": stages["executor_check"]["summary"],
            "rl_rewards": rewards,
            "validations": [_picked(line, "stage", "step", "val_score") for line in metrics if "val_score" in line],
            "stage_seconds": {stage: entry["seconds"] for stage, entry in stages.items()},
            "skipped_updates": sum(line.get("skipped_updates", 0) for line in metrics),
            "warnings": [warning.getMessage() for warning in warnings.buffer],
        }
    )
    if unmet:
        raise CheckFailed(f"it did not learn: {'; '.join(unmet)}")


def unmet_criteria(f1_before: float, f1_after: float, rewards: Sequence[float]) -> list[str]:
    """Say why the run has not learnt, if it has not. `rewards` are the means of RL's samples, step by step.

    RL is judged apart, since the warm start alone would pass the first criterion.
    """
    third = max(len(rewards) // 3, 1)
    first, last = fmean(rewards[:third]), fmean(rewards[-third:])
    unmet = []
    if not f1_after - f1_before >= LEAST_F1_GAIN:
        unmet.append(f"F1 went from {f1_before:.3f} to {f1_after:.3f}, and had to gain {LEAST_F1_GAIN}")
    if not last > first:
        unmet.append(f"RL's reward was {first:.3f} in its first third and {last:.3f} in its last, and had to rise")
    return unmet


def _texts(config: Mapping[str, Any]) -> Iterator[str]:
    """What the agents read and write in training. Nothing of val or eval is among it."""
    train = factory("data", config["data"])().load().train
    prompts = [SYSTEM_PROMPT, "user\nassistant", config["planner"]["prompt"], *config["executor"]["prompts"].values()]
    for number, example in enumerate(train):
        yield from (example.question, *(example.plan.steps if example.plan else ()))
        yield from (step.answer for step in example.steps)
        yield from (f"{passage.title}: {passage.text}" for passage in example.supports)
        yield from prompts if number % 40 == 0 else ()  # Often enough for their words to become tokens.


def _train(overrides: Sequence[str], out: Path) -> RunFolder:
    if status := apex(["train", *overrides, f"out={quote(str(out))}"]):
        raise CheckFailed(f"apex train ended with status {status}; its output says why")
    return RunFolder(out)


def _scores(run: RunFolder) -> dict[str, dict[str, float]]:
    rows = json.loads(run.results.read_bytes())["sets"]["eval"]["rows"]
    return {name: _picked(row, "em", "f1", "format_rate") for name, row in rows.items()}


def _picked(values: Mapping[str, Any], *keys: str) -> dict[str, Any]:
    return {key: values[key] for key in keys}
