"""Reads a model's files from a folder or the Hugging Face hub. A model in the local cache needs no network."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from huggingface_hub import try_to_load_from_cache
from safetensors import SafetensorError
from transformers import PreTrainedTokenizerBase
from transformers.utils import cached_file

from apex.core.errors import InputError


def fetch(loader: Any, name: str, **options: Any) -> Any:
    """Call `loader.from_pretrained(name)`, with a short error on failure. Code that a model brings is never run."""
    with suppress(OSError, ValueError, SafetensorError):
        return _load(loader, name, local_files_only=True, **options)
    try:
        return _load(loader, name, **options)
    except (OSError, ValueError, SafetensorError) as error:
        reason = str(error).strip().partition("\n")[0]
        raise InputError(
            f"cannot load the model {name!r}: give a Hugging Face model name or a folder with safetensors "
            f"weights ({reason})"
        ) from error


def find_file(name: str, file: str, download: bool = True, cache_dir: str | Path | None = None) -> Path | None:
    """Return the path of one of a model's files on this machine, or None if the model has no such file."""
    if (folder := Path(name)).is_dir():
        return folder / file if (folder / file).is_file() else None
    with suppress(OSError, ValueError):
        found = try_to_load_from_cache(name, file, cache_dir)
        if found is None and download:  # The cache also knows of files that do not exist.
            found = cached_file(name, file, cache_dir=cache_dir)
        return Path(found) if isinstance(found, str) else None
    return None


def _load(loader: Any, name: str, **options: Any) -> Any:
    loaded = loader.from_pretrained(name, trust_remote_code=False, **options)
    # Given a config and no tokenizer files, transformers makes a tokenizer of special tokens alone, and says nothing.
    if isinstance(loaded, PreTrainedTokenizerBase) and len(loaded) <= len(loaded.all_special_ids) + 1:
        raise OSError("its tokenizer's files are missing")
    return loaded
