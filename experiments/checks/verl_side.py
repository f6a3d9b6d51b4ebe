"""The half of `verl_parts.py` that runs where verl is installed. It reads FOLDER/task.json, and writes rewards.json."""

import asyncio
import json
import sys
from pathlib import Path
from typing import Any

import hydra
import numpy as np
import torch
from transformers import AutoTokenizer
from verl import DataProto
from verl.trainer.ppo.reward import load_reward_manager
from verl.utils.config import validate_config
from verl.utils.dataset.rl_dataset import RLHFDataset, collate_fn


async def rewards(task: dict[str, Any]) -> dict[str, float]:
    with hydra.initialize_config_module("verl.trainer.config", version_base=None):
        config = hydra.compose("ppo_trainer", task["overrides"])
    validate_config(config, use_reference_policy=False, use_critic=False)
    tokenizer: Any = AutoTokenizer.from_pretrained(config.actor_rollout_ref.model.path)
    config.data.filter_overlong_prompts = True
    train, val = (RLHFDataset(config.data[key], tokenizer, config.data) for key in ("train_files", "val_files"))
    assert len(val) and val[0]["raw_prompt"][-1]["role"] == "user"
    manager = load_reward_manager(config, tokenizer)

    async def reward(row: dict[str, Any]) -> float:
        reply = torch.tensor([*tokenizer(task["replies"][row["extra_info"]["id"]]).input_ids, tokenizer.eos_token_id])
        batch = collate_fn([row | {"responses": reply, "attention_mask": torch.ones_like(reply)}])
        batch["tool_extra_fields"] = np.array([{"global_steps": task["updates"]}])  # As verl's rollout adds it.
        return float((await manager.run_single(DataProto.from_single_dict(batch)))["reward_score"])

    rows = {row["extra_info"]["id"]: row for row in map(train.__getitem__, range(len(train)))}
    return dict(
        zip(task["replies"], await asyncio.gather(*(reward(rows[key]) for key in task["replies"])), strict=True)
    )


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    found = asyncio.run(rewards(json.loads((folder / "task.json").read_text(encoding="utf-8"))))
    (folder / "rewards.json").write_text(json.dumps(found), encoding="utf-8")
