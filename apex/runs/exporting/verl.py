"""An environment's questions as verl's parquet files, with the reward function and the commands that use them."""

import shlex
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import parquet

from apex.config.compose import amend
from apex.config.overrides import key_of, quote
from apex.config.redaction import redacted_override
from apex.config.schema import Config, validate
from apex.config.scope import TRAINER_KEYS, refuse_idle
from apex.core.errors import require
from apex.rl.replies import ReplyEnvironment
from apex.runs.exporting import compute_score
from apex.runs.exporting.output import new_folder
from apex.runs.open_environment import EnvironmentSource

_SPLITS = ("train", "val")
_RATE = 5e-6
"""APEX-Searcher's rate for tuning a whole chat model. A run's own may be for T5 or for LoRA."""


def export_for_verl(run: Path | None, overrides: Sequence[str], config_dir: Path | None, out: Path) -> list[str]:
    """Write `train.parquet`, `val.parquet` and `compute_score.py`, and return the commands to serve and to train."""
    for_verl = [text for text in overrides if key_of(text) in TRAINER_KEYS]
    overrides = [text for text in overrides if text not in for_verl]
    refuse_idle(overrides, "environment")
    with new_folder(out) as writing:
        source = EnvironmentSource.read(run, overrides, config_dir)
        config = validate(amend(source.values, [f"rl.optimizer.learning_rate={_RATE}", *for_verl], config_dir))
        with source.for_replies() as environment:
            splits = {split: _rows(environment, split) for split in _SPLITS}
            questions = [row["extra_info"]["question"] for rows in splits.values() for row in rows]
            longest = environment.reader.prompt_tokens(questions)
        for split, rows in splits.items():
            parquet.write_table(pa.Table.from_pylist(rows), writing(f"{split}.parquet"))
        shutil.copyfile(compute_score.__file__, writing("compute_score.py"))
    serve = ["apex", "serve", *([str(run)] if run else []), *map(redacted_override, overrides)]
    serve += ["--config-dir", str(config_dir)] if config_dir else []
    settings = _settings(config, source.planner_model, out.expanduser().absolute(), longest, len(splits["train"]))
    train = ["python -m verl.trainer.main_ppo", *(shlex.quote(f"{key}={value}") for key, value in settings.items())]
    return [shlex.join(serve), " \\\n  ".join(train)]


def _rows(environment: ReplyEnvironment, split: str) -> list[dict[str, Any]]:
    examples, dataset = environment.examples(split), environment.dataset(split)
    fix = "give data.train" if split == "train" else "give data.val, or raise val.share"
    require(len(dataset), f"{split} has no question that the reward can judge; {fix}")
    is_chat = not isinstance(dataset[0]["prompt"], str)
    require(is_chat, "verl trains chat models, and this planner is none; add planner.model=NAME or planner=few_shot")
    return [
        {
            "data_source": "apex",
            "prompt": row["prompt"],
            "reward_model": {"style": "rule", "ground_truth": {"target": list(examples[row["id"]].answers)}},
            "extra_info": {"id": row["id"], "question": examples[row["id"]].question, "split": split, "index": index},
        }
        for index, row in enumerate(dataset)
    ]


def _settings(config: Config, model: str, folder: Path, prompt_tokens: int, rows: int) -> dict[str, object]:
    """Return verl's overrides for GRPO on one GPU, at the sizes that the config gives our own loop."""
    rl, actor, rollout = config.rl, "actor_rollout_ref.actor", "actor_rollout_ref.rollout"
    template = {"enable_thinking": config.planner.chat.thinking} | config.planner.chat.template
    return {
        "algorithm.adv_estimator": "grpo",
        "data.train_files": quote(str(folder / "train.parquet")),
        "data.val_files": quote(str(folder / "val.parquet")),
        "data.train_batch_size": min(rl.questions, rows),
        "data.max_prompt_length": prompt_tokens + 64,
        "data.max_response_length": config.planner.max_new_tokens,
        **{
            f"+data.apply_chat_template_kwargs.{key}": quote(v) if isinstance(v, str) else v
            for key, v in template.items()
        },
        "actor_rollout_ref.model.path": quote(model),
        f"{actor}.optim.lr": rl.optimizer.learning_rate,
        f"{actor}.ppo_mini_batch_size": min(rl.questions, rows),
        f"{actor}.use_dynamic_bsz": True,
        f"{rollout}.name": "vllm",
        f"{rollout}.n": rl.samples,
        f"{rollout}.temperature": rl.temperature,
        f"{rollout}.tensor_model_parallel_size": 1,
        "reward.custom_reward_function.path": quote(str(folder / "compute_score.py")),
        "reward.custom_reward_function.name": "compute_score",
        "+reward.custom_reward_function.reward_kwargs.url": "http://127.0.0.1:8000",
        "+reward.custom_reward_function.reward_kwargs.total_steps": rl.steps or 1,
        "trainer.total_training_steps": rl.steps or 1,
        "trainer.total_epochs": rl.steps or 1,
        "trainer.save_freq": rl.steps or 1,
        "trainer.n_gpus_per_node": 1,
        "trainer.logger": "console",
    }
