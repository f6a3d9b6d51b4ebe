"""The recipe of a short run that only does RL, and the seconds of its steps' phases."""

from pathlib import Path
from statistics import fmean

from apex.io.storage import read_jsonl

_STAGES = ",".join(f"{{_target_:apex.runs.stages.{n}}}" for n in ("Index", "WarmStart", "ExecutorSft", "PlannerRl"))
UP_TO_RL = f"stages=[{_STAGES}]"
ONLY_RL = (
    *(UP_TO_RL, "planner.sft.epochs=0", "executor.sft.epochs=0", "executor.composer_questions=0"),
    *("runtime=inline", "rl.validate_every=0"),
)
CHAT = ("planner=few_shot", "reward=plan_only", "algorithm=grpo", "rl.questions=8", "rl.samples=8", "rl.steps=3")


def phases(run: Path) -> dict[str, float]:
    """Return the mean seconds of each phase over the steps after the first, their sum as `value`, and the `tokens`."""
    lines = [line for line in read_jsonl(run / "metrics.jsonl") if line["stage"] == "rl" and line["step"] > 1]
    seconds = {key: fmean(line[key] for line in lines) for key in lines[0] if key.startswith("time/")}
    return {"value": sum(seconds.values()), **seconds, "tokens": fmean(line["tokens"] for line in lines)}
