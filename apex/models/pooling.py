"""Makes one vector of a text's token vectors, in the way that a model's sentence-transformers files prescribe."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor
from torch.nn.functional import linear, normalize

from apex.core.errors import InputError, require
from apex.models.adapters import find_adapter
from apex.models.hub import find_file


def _weighted_sum(tokens: Tensor, weights: Tensor) -> Tensor:
    return (tokens * weights[..., None]).sum(1)


def _at(tokens: Tensor, positions: Tensor) -> Tensor:
    return tokens[torch.arange(len(tokens), device=tokens.device), positions]


_MODES: dict[str, Callable[[Tensor, Tensor, Tensor], Tensor]] = {
    "cls": lambda tokens, mask, _: _at(tokens, mask.argmax(1)),
    "max": lambda tokens, mask, _: tokens.masked_fill(mask[..., None] == 0, -torch.inf).amax(1),
    "mean": lambda tokens, mask, _: _weighted_sum(tokens, mask) / mask.sum(1, keepdim=True),
    "mean_sqrt_len_tokens": lambda tokens, mask, _: _weighted_sum(tokens, mask) / mask.sum(1, keepdim=True).sqrt(),
    "weightedmean": lambda tokens, _, ranks: _weighted_sum(tokens, ranks) / ranks.sum(1, keepdim=True),
    "lasttoken": lambda tokens, _, ranks: _at(tokens, ranks.argmax(1)),
}
"""Each takes token vectors as [texts, tokens, width], then the mask of those that count, and their ranks from 1."""
_FLAGS = ("cls_token", "max_tokens", "mean_tokens", "mean_sqrt_len_tokens", "weightedmean_tokens", "lasttoken")
"""The names of the modes in older files, in which each has a key of its own."""
_ACTIVATIONS = ("Identity", "Tanh", "ReLU", "GELU", "SiLU", "Sigmoid")


@dataclass(frozen=True)
class _Dense:
    weights: dict[str, Tensor]
    activation: torch.nn.Module

    def __call__(self, vectors: Tensor) -> Tensor:
        weights = {name: weight.to(vectors) for name, weight in self.weights.items()}
        projected: Tensor = self.activation(linear(vectors, weights["linear.weight"], weights.get("linear.bias")))
        return projected


@dataclass(frozen=True)
class Pooling:
    """A way to pool, and the layers that follow it. The default is the mean, for a model that says nothing."""

    modes: tuple[str, ...] = ("mean",)
    layers: tuple[Callable[[Tensor], Tensor], ...] = ()
    include_prefix: bool = True

    @classmethod
    def of(cls, model: str) -> "Pooling":
        """Read a model's pooling from its `modules.json`, or a lone `1_Pooling/config.json`, or else its base's."""
        if not find_file(model, "modules.json") and (adapter := find_adapter(model)):
            return cls.of(adapter.base)
        try:
            return cls._read(model)
        except InputError:
            raise
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise InputError(f"{model}: its modules.json or pooling files are damaged; get the model again") from error

    @classmethod
    def _read(cls, model: str) -> "Pooling":
        listed = _json(model, "modules.json")
        config, layers = {} if listed else _json(model, "1_Pooling/config.json"), list[Callable[[Tensor], Tensor]]()
        for module in listed:
            kind, folder = module["type"].rpartition(".")[2], module["path"]
            known = kind in ("Transformer", "Pooling", "Dense", "Normalize")
            require(known, f"{model}: modules.json has a {kind} module, which is not supported; use another encoder")
            if kind == "Pooling":
                config = _json(model, f"{folder}/config.json")
                require(config, f"{model}: {folder}/config.json is missing; get the whole model")
            elif kind != "Transformer":
                layers.append(_dense(model, folder) if kind == "Dense" else normalize)
        flagged = [mode for mode, flag in zip(_MODES, _FLAGS, strict=True) if config.get(f"pooling_mode_{flag}")]
        named = config.get("pooling_mode") or flagged or "mean"
        modes = (named,) if isinstance(named, str) else tuple(named)
        require(set(modes) <= set(_MODES), f"{model}: pools by {named}, which is not supported; use another encoder")
        return cls(modes, tuple(layers), config.get("include_prompt", True))

    def __call__(self, tokens: Tensor, mask: Tensor, prefix_tokens: int = 0) -> Tensor:
        """Return a unit vector for each text. Each begins with `prefix_tokens` tokens of an instruction."""
        tokens = tokens.to(torch.promote_types(tokens.dtype, torch.float32))
        ranks = mask.cumsum(1)
        counted = (mask * (ranks > (0 if self.include_prefix else prefix_tokens))).to(tokens.dtype)
        vectors = torch.cat([_MODES[mode](tokens, counted, ranks * counted) for mode in self.modes], dim=1)
        for layer in self.layers:
            vectors = layer(vectors)
        return normalize(vectors)

    def width(self, token_width: int) -> int:
        """Return the width of the vectors that it makes from token vectors of this width."""
        return self(torch.ones(1, 1, token_width), torch.ones(1, 1)).shape[1]


def _json(model: str, file: str) -> Any:
    path = find_file(model, file)
    return json.loads(path.read_bytes()) if path else {}


def _dense(model: str, folder: str) -> _Dense:
    config, weights = _json(model, f"{folder}/config.json"), find_file(model, f"{folder}/model.safetensors")
    activation = config.get("activation_function", "Tanh").rpartition(".")[2]
    if weights is None or activation not in _ACTIVATIONS or config.get("use_residual"):
        raise InputError(f"{model}: {folder} must be a plain dense layer in model.safetensors; use another encoder")
    return _Dense(load_file(weights), getattr(torch.nn, activation)())
