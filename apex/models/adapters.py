"""Finds a LoRA adapter that peft has saved, and merges it into its base model."""

import json
import re
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from apex.core.errors import InputError, require
from apex.models.hub import find_file

ADAPTER_WEIGHTS, ADAPTER_CONFIG, PREFIX = "adapter_model.safetensors", "adapter_config.json", "base_model.model."
_WHOLE_WEIGHTS = ("model.safetensors", "model.safetensors.index.json")

_APPLIED = frozenset({
    "r", "lora_alpha", "rank_pattern", "alpha_pattern", "use_rslora", "use_dora", "bias", "lora_bias", "fan_in_fan_out",
    "target_modules", "target_parameters", "exclude_modules", "layers_to_transform", "layers_pattern",
    "modules_to_save", "trainable_token_indices", "ensure_weight_tying", "init_lora_weights",
})  # fmt: skip
"""The settings that peft is given. Of the others, some make it import a module or read a file that they name."""
_IGNORED = frozenset({
    "peft_type", "peft_version", "task_type", "auto_mapping", "base_model_name_or_path", "revision", "inference_mode",
    "lora_dropout", "eva_config", "megatron_core", "qalora_group_size",
})  # fmt: skip
_REPEATABLE_STARTS = (True, False, "gaussian", "orthogonal", "eva", "pissa", "olora")
"""Values of `init_lora_weights` that leave the base as it is, or change it in a way that loading repeats."""
_MERGE_IT = "merge it with peft's merge_and_unload, and give the merged model"


@dataclass(frozen=True)
class Adapter:
    """A stored LoRA adapter, with the settings from its config file."""

    name: str
    base: str
    """The name or folder of the model that it was trained on."""
    settings: dict[str, Any]
    weights_file: Path

    @cached_property
    def weights(self) -> dict[str, Tensor]:
        """The adapter's tensors by their stored names, which are read on first use."""
        try:
            stored = load_file(self.weights_file)
        except (OSError, SafetensorError) as error:
            raise InputError(f"{self.weights_file}: is damaged ({error}); copy or download it again") from error
        copy = ".modules_to_save."  # peft stores resized embeddings a second time, under a name that it does not read.
        return {key: w for key, w in stored.items() if copy not in key or key.replace(copy, ".") not in stored}

    @property
    def whole_weights(self) -> dict[str, Tensor]:
        """The weights that it holds in full, such as a new head, under the base model's names."""
        return {_plain(key): weight for key, weight in self.weights.items() if "lora_" not in key}

    def merge_into(self, network: Any) -> Any:
        """Return the base network with the adapter merged in. Every stored weight must be used, and none be absent."""
        from peft import PeftModel, set_peft_model_state_dict

        self._fit_vocabulary(network)
        ends = network.get_input_embeddings(), network.get_output_embeddings()
        only_shapes = network.device.type == "meta"
        misfit = f"the adapter {self.name!r} does not fit its base {self.base!r}"
        fix = f"correct base_model_name_or_path in its {ADAPTER_CONFIG}, or save it again with save_pretrained"
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # peft reports its own defaults.
            try:
                adapted = PeftModel(network, self._lora_config(only_shapes))
                result = set_peft_model_state_dict(adapted, dict(self.weights))
            except InputError:
                raise
            except (ValueError, TypeError, KeyError, RuntimeError) as error:
                shapes = re.findall(r"size mismatch for (\S+):", str(error))
                reason = f"other shapes in {listed(map(_plain, shapes))}" if shapes else str(error).partition("\n")[0]
                raise InputError(f"{misfit} ({reason[:200]}); {fix}") from error
            unused, absent = result.unexpected_keys, [key for key in result.missing_keys if "lora_" in key]
            require(not unused, f"{misfit}, which has no place for {listed(map(_plain, unused))}; {fix}")
            require(not absent, f"{misfit}, and lacks {listed(map(_plain, absent))}; {fix}")
            if only_shapes:
                return adapted.unload()
            _untie_if_adapted(network, *ends)
            return adapted.merge_and_unload()

    def _lora_config(self, only_shapes: bool) -> Any:
        from peft import LoraConfig

        defaults = LoraConfig().to_dict()
        for key in sorted(defaults.keys() - _APPLIED - _IGNORED):
            value = self.settings.get(key)
            require(not value or value == defaults[key], f"the adapter {self.name!r} sets {key}; {_MERGE_IT}")
        start = self.settings.get("init_lora_weights", True)
        require(start in _REPEATABLE_STARTS, f"the adapter {self.name!r} has init_lora_weights={start}; {_MERGE_IT}")
        applied = {key: value for key, value in self.settings.items() if key in _APPLIED and key in defaults}
        return LoraConfig(**applied | {"init_lora_weights": True if only_shapes else start})

    def _fit_vocabulary(self, network: Any) -> None:
        """Resize the network's embeddings to the adapter's, which has a row for each token that was added."""
        embeddings, stored = network.get_input_embeddings().weight, self.whole_weights
        for key, weight in network.named_parameters(remove_duplicate=False):
            if weight is embeddings and key in stored and len(stored[key]) != len(weight):
                network.resize_token_embeddings(len(stored[key]), mean_resizing=False)
                return


def find_adapter(name: str, cache_dir: str | Path | None = None) -> Adapter | None:
    """Return the adapter of this folder or hub name, or None if it is a whole model."""
    fetched = any(find_file(name, file, False, cache_dir) for file in _WHOLE_WEIGHTS)  # Then the hub is not asked.
    path = find_file(name, ADAPTER_CONFIG, not fetched, cache_dir)
    if path is None:
        return None
    try:
        settings = dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise InputError(f"{path}: is damaged; copy or download it again") from error
    kind, base = settings.get("peft_type"), settings.get("base_model_name_or_path")
    require(kind == "LORA", f"{name} is a {kind} adapter, and only LoRA's load; {_MERGE_IT}")
    require(base and isinstance(base, str), f"{path}: names no base model; set base_model_name_or_path in it")
    require(
        not (fetched and Path(name).is_dir()),
        f"{name} holds both a whole model and an adapter, which may be merged into it already; move one of them out",
    )
    weights = find_file(name, ADAPTER_WEIGHTS, cache_dir=cache_dir)
    if weights is None:
        raise InputError(f"{name} has no {ADAPTER_WEIGHTS}, and a pickle is never read; save it as safetensors")
    return Adapter(name, str(base), settings, weights)


def listed(keys: Iterable[str]) -> str:
    """Return the names of the first few weights, for an error message."""
    names = sorted(keys)
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")


def _plain(key: str) -> str:
    return re.sub(r"\.(base_layer|modules_to_save|default)\b", "", key.removeprefix(PREFIX))


def _untie_if_adapted(network: Any, inputs: Any, outputs: Any) -> None:
    """Untie the embeddings if one has an adapter: it changes that one alone, but merging it would change both."""
    wrapped = [getattr(module, "base_layer", None) for module in network.modules() if hasattr(module, "lora_A")]
    if outputs is not None and outputs.weight is inputs.weight and (inputs in wrapped or outputs in wrapped):
        outputs.weight = torch.nn.Parameter(outputs.weight.detach().clone())
