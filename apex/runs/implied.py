"""The config groups that a command's other overrides imply."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from transformers import AutoTokenizer

from apex.config.compose import compose
from apex.config.overrides import implying_files, key_of, parse
from apex.core import InputError
from apex.models.loading import pretrained, read_config
from apex.models.memory import ModelSize
from apex.runs.folder import RunFolder

_FULLY_TUNED = 4e8
"""The most weights of a model that `chat`'s learning rates suit without LoRA."""
_LORA = {
    "planner": ("planner.sft.tuning.lora_rank=32", "rl.tuning.lora_rank=32", "rl.optimizer.learning_rate=2e-5"),
    "executor": ("executor.sft.tuning.lora_rank=32",),
}


def with_implied_groups(overrides: Sequence[str], config_dir: Path | None = None, option: str = "chat") -> list[str]:
    """Add `data=files` for data files, and `planner=` or `executor=` with this option for a chat model.

    A chat model would otherwise get T5's prompts, and learning rates that ruin it. A large one also gets LoRA.
    """
    overrides = implying_files(overrides)
    given = {key_of(text): text for text in overrides}
    for role in ("planner", "executor"):
        name = str(parse(given[f"{role}.model"]).value()) if f"{role}.model" in given else ""
        if name and role not in given and _chats(name):
            recipe = compose([given["experiment"]] if "experiment" in given else [], config_dir)
            if recipe[role]["model"].startswith("google/flan-t5"):
                large = option == "chat" and ModelSize.named(name).weights > _FULLY_TUNED
                overrides = [f"{role}={option}", *(_LORA[role] if large else ()), *overrides]
    return overrides


def _chats(name: str) -> bool:
    """Whether a model has a chat template. An earlier run keeps its prompts, and a stage reports a wrong name."""
    with suppress(InputError):
        if not RunFolder(Path(name)).exists and not read_config(name).is_encoder_decoder:
            return bool(pretrained(AutoTokenizer, name).chat_template)
    return False
