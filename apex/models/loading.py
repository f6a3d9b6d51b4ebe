"""Devices, and loading from the Hugging Face hub or a folder with a short error on failure."""

import gc
from typing import Any

import torch
from transformers import PreTrainedTokenizerBase

from apex.core.errors import InputError, require


def pick_device(name: str = "auto") -> torch.device:
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    require(name in ("cpu", "cuda"), f"unknown device {name!r}; use auto, cpu or cuda, with CUDA_VISIBLE_DEVICES")
    require(name == "cpu" or torch.cuda.is_available(), f"device {name!r}: torch sees no GPU here; use cpu or auto")
    return torch.device(name)


def has_bfloat16(device: torch.device) -> bool:
    """Whether it is a GPU that computes in bfloat16 natively."""
    return device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)


def free_memory() -> None:
    """Give back what models that are no longer used hold of a GPU, so that another process can have it."""
    gc.collect()
    torch.cuda.empty_cache()


def pretrained(loader: Any, name: str, **options: Any) -> Any:
    """`loader.from_pretrained(name)`. The local cache is tried first, so a model once fetched needs no network."""
    try:
        return _load(loader, name, local_files_only=True, **options)
    except (OSError, ValueError):
        try:
            return _load(loader, name, **options)
        except (OSError, ValueError) as error:
            reason = str(error).strip().splitlines()[0]
            raise InputError(
                f"cannot load the model {name!r}: give a Hugging Face model name or a folder with safetensors "
                f"weights ({reason})"
            ) from error


def _load(loader: Any, name: str, **options: Any) -> Any:
    loaded = loader.from_pretrained(name, **options)
    # Given a config and no tokenizer files, transformers makes a tokenizer of special tokens alone, and says nothing.
    if isinstance(loaded, PreTrainedTokenizerBase) and len(loaded) <= len(loaded.all_special_ids) + 1:
        raise OSError("its tokenizer's files are missing")
    return loaded
