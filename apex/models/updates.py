"""Writes and reads new weights for a running engine, as a folder with a peft adapter or a whole model."""

import json
from collections.abc import Mapping
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from apex.models.adapters import ADAPTER_CONFIG, ADAPTER_WEIGHTS, PREFIX
from apex.models.language_model import LanguageModel, Tuning
from apex.models.loading import load_network


def is_adapter(folder: Path) -> bool:
    """Whether the folder holds a peft adapter."""
    return (folder / ADAPTER_WEIGHTS).is_file()


def write_update(model: LanguageModel, weights: Mapping[str, Tensor], folder: Path) -> None:
    """Write `weights` to a new folder. They are the model's adapters if it has any, and else all its weights."""
    folder.mkdir(parents=True)
    if model.has_adapters:
        save_file({_stored(name): weight.contiguous() for name, weight in weights.items()}, folder / ADAPTER_WEIGHTS)
        model.network.peft_config["default"].save_pretrained(str(folder))
    else:
        model.network.save_pretrained(folder, state_dict=dict(weights))


@torch.no_grad()
def read_update(model: LanguageModel, folder: Path) -> None:
    """Load the weights that `write_update` wrote into the model, in place."""
    if not is_adapter(folder):
        fresh = load_network(type(model.network), str(folder), dtype=model.network.dtype)
        model.network.load_state_dict(fresh.state_dict())
        return
    if not model.has_adapters:
        config = json.loads((folder / ADAPTER_CONFIG).read_text(encoding="utf-8"))
        model.tune(Tuning(config["r"], config["lora_alpha"]))
    stored = load_file(folder / ADAPTER_WEIGHTS)
    for name, weight in model.trainable().items():
        weight.copy_(stored[_stored(name)])


def _stored(name: str) -> str:
    return PREFIX + name.replace(".default.", ".")
