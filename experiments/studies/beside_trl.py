"""Train one planner by our loop and by TRL's, with the same reward, questions and settings, and draw both curves.

  python -m experiments.studies.beside_trl RUNS_FOLDER RESULTS_FOLDER data.train=FILE [--seeds 0 1]

The start is SmolLM2-135M-Instruct after SFT on 0.5% of the plans. Finished runs are kept, so the command resumes.
"""

import argparse
import json
import time
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from matplotlib.figure import Figure
from transformers import TrainerCallback
from trl import GRPOConfig, GRPOTrainer

import apex
from apex.agents import Planner
from apex.io.storage import read_jsonl, write_json
from apex.models import LanguageModel, TorchEngine
from experiments.benchmarks.harness import hardware
from experiments.benchmarks.harness.phases import UP_TO_RL
from experiments.benchmarks.harness.processes import isolated

QUESTIONS, SAMPLES, RATE = 4, 8, 2e-5
_SHARED = ("planner=chat", "reward=plan_only", "planner.max_new_tokens=48", "val.share=0.2", "val.max_questions=120")
_ONLY_THE_PLANNER = (
    *("runtime=inline", "executor.sft.epochs=0", "executor.composer_questions=0", "executor.check_steps=0"),
    *(UP_TO_RL, "data.eval=${data.train}"),
    *("planner.sft.validations_per_epoch=0", "planner.one_step_plans=0", "logging.tensorboard=false"),
)
_START = ("rl.steps=0", "planner.sft.epochs=2", "planner.sft.share=0.005")
_RL = (
    *("algorithm=grpo", "planner.sft.epochs=0", f"rl.questions={QUESTIONS}", f"rl.samples={SAMPLES}"),
    *(f"rl.optimizer.learning_rate={RATE}", "rl.optimizer.warmup_steps=0", "rl.tuning.embeddings=true"),
    *("rl.validate_every=0", "runtime.keep_checkpoints=1", "runtime.checkpoint_every=1000"),
)
Curve = dict[str, Any]


def ours(folder: Path, overrides: Sequence[str], steps: int, seed: int) -> Curve:
    out = folder / f"ours-{seed}"
    run = apex.train(*_SHARED, *_ONLY_THE_PLANNER, *_RL, *overrides, f"rl.steps={steps}", f"seed={seed}", out=out)
    lines = run.metrics().query("stage == 'rl' and step > 0")
    seconds = lines.filter(like="time/").sum(axis=1)
    return {"reward": list(lines.reward), "seconds": list(seconds), "val": _on_val(out / "models/planner", out)}


def trl(folder: Path, overrides: Sequence[str], steps: int, seed: int) -> Curve:
    """Train on the questions that our run with this seed drew, in the same order."""
    twin, out = folder / f"ours-{seed}", folder / f"trl-{seed}"
    drawn = [line["id"] for path in sorted(twin.glob("rollouts/*")) for line in read_jsonl(path)[::SAMPLES]]
    seconds: list[float] = []

    class Clock(TrainerCallback):  # type: ignore[misc]
        def on_step_begin(self, *_: Any, **__: Any) -> None:
            self.started = time.perf_counter()

        def on_step_end(self, *_: Any, **__: Any) -> None:
            seconds.append(time.perf_counter() - self.started)

    with apex.load_environment(twin) as env:
        dataset = env.dataset("train")
        positions = {key: position for position, key in enumerate(dataset["id"])}
        args = GRPOConfig(
            str(out),
            model_init_kwargs={"dtype": torch.float32},
            use_cpu=True,
            bf16="runtime.precision=bfloat16" in overrides,
            activation_checkpointing=False,
            disable_dropout=True,
            per_device_train_batch_size=SAMPLES,
            gradient_accumulation_steps=QUESTIONS,
            num_generations=SAMPLES,
            max_completion_length=env.max_new_tokens,
            max_steps=steps,
            shuffle_dataset=False,
            loss_type="dapo",  # The sum over tokens, divided by the whole batch's count, as `rl.average=token` is.
            learning_rate=RATE,
            lr_scheduler_type="constant",
            logging_steps=1,
            save_strategy="no",
            report_to="none",
            seed=seed,
        )
        questions = dataset.select([positions[key] for key in drawn])
        start = str(twin / "models/warm_start")
        trainer: Any = GRPOTrainer(start, env.reward_funcs, args, train_dataset=questions, callbacks=[Clock()])
        trainer.train()
        trainer.save_model()
    rewards = [line["reward"] for line in trainer.state.log_history if "reward" in line][:steps]
    return {"reward": rewards, "seconds": seconds, "val": _on_val(out, twin)}


def _on_val(model: Path, run: Path) -> dict[str, float]:
    """Return the mean reward of greedy plans on a run's `val`, from its start and from a trained model."""
    with apex.load_environment(run) as env:
        examples = env.examples("val")

        def reward(folder: Path) -> float:
            planner = Planner(TorchEngine(LanguageModel.load(str(folder), frozen=True)), env.reader.settings)
            episodes = planner.plan([example.question for example in examples.values()])
            scores = env.score(list(examples), [e.text for e in episodes], cut_off=[not e.plan for e in episodes])
            return fmean(score.total for score in scores)

        return {"before": reward(run / "models/warm_start"), "after": reward(model), "questions": len(examples)}


def draw(curves: dict[str, list[Curve]], path: Path) -> None:
    figure = Figure(figsize=(9, 3.4), layout="constrained")
    by_step, by_clock = figure.subplots(1, 2, sharey=True)
    for (name, runs), colour in zip(curves.items(), ("#0072B2", "#D55E00"), strict=True):
        for number, curve in enumerate(runs):
            ends = range(1, len(curve["reward"]) + 1)
            smooth = [fmean(curve["reward"][max(end - 5, 0) : end]) for end in ends]
            style = {
                "color": colour,
                "linestyle": "-" if number == 0 else "--",
                "label": f"{name}, seed {curve['seed']}",
            }
            by_step.plot(ends, smooth, **style)
            by_clock.plot([sum(curve["seconds"][:end]) / 60 for end in ends], smooth, **style)
    by_step.set(xlabel="step", ylabel="reward, mean of the last 5 steps")
    by_step.locator_params("x", integer=True)
    by_clock.set(xlabel="minutes")
    by_clock.legend(frameon=False)
    figure.savefig(path, dpi=110)


def main(folder: Path, results: Path, overrides: list[str], steps: int, seeds: Sequence[int]) -> None:
    start = apex.train(*_SHARED, *_ONLY_THE_PLANNER, *_START, *overrides, out=folder / "start").path
    curves: dict[str, list[Curve]] = {"ours": [], "TRL": []}
    for seed in seeds:
        for name, train in (("ours", ours), ("TRL", trl)):
            kept = folder / f"{train.__name__}-{seed}.json"
            if not kept.exists():
                write_json(kept, isolated(train, folder, [*overrides, f"planner.model={start}"], steps, seed))
            curves[name].append({"seed": seed} | json.loads(kept.read_text(encoding="utf-8")))
    write_json(results / "beside_trl.json", {"curves": curves, "processor": hardware.describe("cpu")["name"]})
    draw(curves, results / "beside_trl.png")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, metavar="RUNS_FOLDER")
    parser.add_argument("results", type=Path, metavar="RESULTS_FOLDER")
    parser.add_argument("overrides", nargs="+", metavar="KEY=VALUE")
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1])
    options = parser.parse_intermixed_args()
    main(options.folder, options.results, options.overrides, options.steps, options.seeds)
