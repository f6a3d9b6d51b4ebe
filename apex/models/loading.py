"""Picks devices, and loads a model's parts by its name, which is that of a whole model or of a LoRA adapter."""

import gc
import re
from pathlib import Path
from typing import Any

import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForSeq2SeqLM, AutoTokenizer, GenerationConfig

from apex.core.errors import InputError, require
from apex.models.adapters import ADAPTER_CONFIG, Adapter, find_adapter
from apex.models.hub import fetch, find_file
from apex.models.no_gpu import why_no_gpu
from apex.models.weights import require_all_weights

ON_THE_CPU = "To run on the CPU, set the device to cpu, as in runtime.device=cpu"
_OWN_FILES = {AutoTokenizer: ("tokenizer_config.json", "tokenizer.json"), GenerationConfig: ("generation_config.json",)}
"""An adapter that has one of these files brings that part itself. Otherwise the part is its base's."""
_CLASSIFIER = re.compile(r"(classifier|classifier\.out_proj|score)\.weight")


def pick_device(name: str = "auto") -> torch.device:
    """Return the device of this name. `auto` is a GPU if there is one, and else the CPU."""
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    require(name in ("cpu", "cuda"), f"unknown device {name!r}; use auto, cpu or cuda, with CUDA_VISIBLE_DEVICES")
    if name == "cuda" and not torch.cuda.is_available():
        raise InputError(f"device cuda needs a GPU, but {why_no_gpu()}. {ON_THE_CPU}")
    return torch.device(name)


def has_bfloat16(device: torch.device) -> bool:
    """Whether the device is a GPU that computes in bfloat16 natively."""
    return device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)


def free_memory() -> None:
    """Release the GPU memory of models that are no longer used, so that another process can have it."""
    gc.collect()
    torch.cuda.empty_cache()


def pretrained(loader: Any, name: str, **options: Any) -> Any:
    """Load a language model's config, tokenizer or generation config.

    A stage asks for the config to check a name before anything is trained, so that also checks a folder's weights.
    """
    if loader is AutoConfig:
        config = read_config(name, **options)
        check_weights(language_model_class(config), name, **options)
        return config
    cache_dir = options.get("cache_dir")
    adapters = _adapters(name, cache_dir)
    for adapter in adapters:
        if any(find_file(adapter.name, file, cache_dir=cache_dir) for file in _OWN_FILES[loader]):
            # A tokenizer's class is chosen with the help of the config, which an adapter may lack.
            more = {"config": read_config(name, **options)} if loader is AutoTokenizer else {}
            return fetch(loader, adapter.name, **options | more)
    return _fetch_base(loader, name, adapters, **options)


def read_config(name: str, **options: Any) -> Any:
    """Load the config of a model of any kind. An adapter has its base's, with the labels of its own head."""
    adapters = _adapters(name, options.get("cache_dir"))
    config = _fetch_base(AutoConfig, name, adapters, **options)
    for adapter in reversed(adapters):
        for head in filter(_CLASSIFIER.fullmatch, stored := adapter.whole_weights):
            config.num_labels = len(stored[head])
            if find_file(adapter.name, "config.json", cache_dir=options.get("cache_dir")):
                own = fetch(AutoConfig, adapter.name, **options)
                config.id2label, config.label2id = own.id2label, own.label2id
    return config


def language_model_class(config: Any) -> Any:
    """Return the transformers class that loads a language model with this config."""
    return AutoModelForSeq2SeqLM if config.is_encoder_decoder else AutoModelForCausalLM


def load_network(loader: Any, name: str, **options: Any) -> Any:
    """Load a network from safetensors, with any adapter merged in. One with a weight missing is refused."""
    cache_dir = options.get("cache_dir")
    adapters = _adapters(name, cache_dir)
    options |= {"use_safetensors": True, "output_loading_info": True, "ignore_mismatched_sizes": True}
    options["use_kernels"] = False  # Or transformers may fetch code for some layers from the hub.
    if adapters:
        options["config"] = read_config(name, cache_dir=cache_dir)
    network, report = _fetch_base(loader, name, adapters, **options)
    supplied = [key for adapter in adapters for key in adapter.whole_weights]
    require_all_weights(adapters[-1].base if adapters else name, network, report, supplied)
    for adapter in reversed(adapters):
        network = adapter.merge_into(network)
        if network.can_generate() and find_file(adapter.name, "generation_config.json", cache_dir=cache_dir):
            network.generation_config = fetch(GenerationConfig, adapter.name, cache_dir=cache_dir)
    return network


def check_weights(loader: Any, name: str, download: bool = False, **options: Any) -> None:
    """Refuse what `load_network` would, from the weights' names and shapes alone, which takes no memory.

    Weights that are on the hub are checked only with `download`. Quantized ones are left to the engine that reads them.
    """
    adapters, config = _adapters(name, options.get("cache_dir")), read_config(name, **options)
    folder = Path(adapters[-1].base if adapters else name)
    at_hand = download or any(folder.glob("*.safetensors")) or any(folder.glob("pytorch_model*.bin"))
    if at_hand and type(config) in loader._model_mapping and not getattr(config, "quantization_config", None):
        load_network(loader, name, device_map="meta", **options)


def _adapters(name: str, cache_dir: str | Path | None) -> list[Adapter]:
    """Return the adapter of this name, then its base if that is an adapter too, and so on. A whole model has none."""
    found: list[Adapter] = []
    while adapter := find_adapter(found[-1].base if found else name, cache_dir):
        require(adapter not in found, f"{adapter.name} is its own base; correct base_model_name_or_path in it")
        found.append(adapter)
    return found


def _fetch_base(loader: Any, name: str, adapters: list[Adapter], **options: Any) -> Any:
    if not adapters:
        return fetch(loader, name, **options)
    try:
        return fetch(loader, adapters[-1].base, revision=adapters[-1].settings.get("revision"), **options)
    except InputError as error:
        raise InputError(f"{error}; it is base_model_name_or_path in {adapters[-1].name}/{ADAPTER_CONFIG}") from error
