"""New weights for a running engine, as a folder: a peft adapter, or a whole Hugging Face model."""

import json
from collections.abc import Mapping
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from apex.models.language_model import LanguageModel, Tuning

_ADAPTER, _ADAPTER_CONFIG, _PREFIX = "adapter_model.safetensors", "adapter_config.json", "base_model.model."


def is_adapter(folder: Path) -> bool:
    return (folder / _ADAPTER).is_file()


def write_update(model: LanguageModel, weights: Mapping[str, Tensor], folder: Path) -> None:
    """`weights` are the adapters of a model that has them, and else all."""
    folder.mkdir(parents=True)
    if model.has_adapters:
        save_file({_stored(name): weight.contiguous() for name, weight in weights.items()}, folder / _ADAPTER)
        model.network.peft_config["default"].save_pretrained(str(folder))
    else:
        model.network.save_pretrained(folder, state_dict=dict(weights))


@torch.no_grad()
def read_update(model: LanguageModel, folder: Path) -> None:
    if not is_adapter(folder):
        fresh = type(model.network).from_pretrained(folder, dtype=model.network.dtype, local_files_only=True)
        model.network.load_state_dict(fresh.state_dict())
        return
    if not model.has_adapters:
        config = json.loads((folder / _ADAPTER_CONFIG).read_text(encoding="utf-8"))
        model.tune(Tuning(config["r"], config["lora_alpha"]))
    stored = load_file(folder / _ADAPTER)
    for name, weight in model.trainable().items():
        weight.copy_(stored[_stored(name)])


def _stored(name: str) -> str:
    return _PREFIX + name.replace(".default.", ".")
