"""Chooses the fastest paths that give a model's own log-probs. An architecture is probed once; a fallback says why."""

import logging
from collections.abc import Callable, Hashable, Sequence
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from apex.core import Turn
from apex.models.decoding import Decoder, PlainDecoder, UncachedDecoder
from apex.models.fast.float32 import InFloat32
from apex.models.fast.packed import routes_every_layer
from apex.models.fast.paged_decoder import PagedDecoder
from apex.models.fast.tree_scorer import TreeScorer
from apex.models.language_model import LanguageModel
from apex.models.logprobs import PlainScorer, Scorer, padded_logits

log = logging.getLogger(__name__)
NewDecoder = Callable[[LanguageModel, Sequence[tuple[int, ...]], int, int], Decoder]
"""Builds a decoder from a model, prompts, the samples per prompt, and the most tokens that a sample may have."""

_decoders: WeakKeyDictionary[LanguageModel, NewDecoder] = WeakKeyDictionary()
_packing: set[Hashable] = set()
"""The architectures that have passed. A run loads one of them many times, with other weights."""
_PROMPTS = ("Who wrote it?", "Who built the old bridge?")
_REPLIES = ("It was her, I think.", "It is not so.", "Nobody did that.")
_STEPS = 3
_TOLERANCE = 1e-4
"""The mean gap in log-probs that is allowed for each unit of the largest logits, since rounding grows with those."""


def best_decoder(model: LanguageModel) -> NewDecoder:
    """Return the fastest kind of decoder that gives this model's own log-probs."""
    if model not in _decoders:
        choice: NewDecoder = PagedDecoder
        architecture = _architecture(model)
        if reason := "" if architecture in _packing else _why_not_packed(model):
            uncached = _fault(model, "its own cache", lambda model, turns: _decoded(PlainDecoder, model, turns))
            choice = UncachedDecoder if uncached else PlainDecoder
            how = "plain padded batches and with no cache" if uncached else "plain padded batches"
            log.warning("%s: running on %s, which is slower: %s", model.network.name_or_path, how, uncached or reason)
        else:
            _packing.add(architecture)
        _decoders[model] = choice
    return _decoders[model]


def packs(model: LanguageModel) -> bool:
    """Whether the fast paths, which pack tokens into one row, suit this model."""
    return best_decoder(model) is PagedDecoder


def best_scorer(model: LanguageModel) -> Scorer:
    """Return the fastest scorer that gives this model's own log-probs."""
    return TreeScorer(not model.encoder_decoder) if packs(model) else PlainScorer()


def _architecture(model: LanguageModel) -> Hashable:
    network = model.network
    layers = tuple(map(type, network.modules()))
    return network.config.to_json_string(), layers, model.takes_layouts, model.device, network.dtype


def unsuited_config(config: Any) -> str:
    """Return what in a model's config rules out packing, if anything. A short probe would not show it."""
    config = config.get_text_config()
    if getattr(config, "sliding_window", None) or getattr(config, "attention_chunk_size", None):
        return "its attention has a window"
    if getattr(config, "final_logit_softcapping", None):
        return "it caps its logits"
    if (getattr(config, "rope_parameters", None) or {}).get("rope_type") in ("dynamic", "longrope"):
        return "its positions depend on the length of the batch"
    return ""


def _why_not_packed(model: LanguageModel) -> str:
    if reason := unsuited_config(model.network.config):
        return reason
    if not model.takes_layouts:
        return "it does not use torch's fused attention"
    return (
        _fault(model, "packing", lambda model, turns: TreeScorer()(model, turns).logprobs)
        or ("" if routes_every_layer(model) else "not all of its layers take packed tokens")
        or _fault(model, "a paged cache", lambda model, turns: _decoded(PagedDecoder, model, turns))
    )


@torch.no_grad()
def _fault(model: LanguageModel, name: str, logprobs: Callable[[LanguageModel, list[Turn]], Tensor]) -> str:
    """Return what is wrong with this way to get log-probs.

    Both ways compute in float32, since the rounding of bfloat16 moves log-probs as much as a real fault may.
    """
    model, codec = model.without_autocast(), model.codec
    turns = [Turn("", prompt, ids[:_STEPS]) for prompt in codec.prompts(_PROMPTS) for ids in codec.targets(_REPLIES)]
    with InFloat32():
        try:
            found = logprobs(model, turns)
        except (AttributeError, IndexError, RuntimeError, TypeError, ValueError) as error:
            return f"{name} fails ({type(error).__name__})"
        logits = padded_logits(model, turns)
    tokens = torch.tensor([token for turn in turns for token in turn.ids], device=model.device)
    gap = float((found - logits.log_softmax(-1).gather(1, tokens[:, None])[:, 0]).abs().mean())
    scale = max(1.0, float(logits.amax(-1).abs().mean()))
    return "" if gap <= _TOLERANCE * scale else f"{name} changes its log-probs by {gap:.2g}"


def _decoded(new_decoder: NewDecoder, model: LanguageModel, turns: list[Turn]) -> Tensor:
    """Return the turns' log-probs, computed a token at a time."""
    samples, tokens = len(_REPLIES), torch.tensor([turn.ids for turn in turns], device=model.device)
    decoder = new_decoder(model, [turn.prompt_ids for turn in turns[::samples]], samples, _STEPS)
    parents = [row // samples for row in range(len(turns))]
    decoder.regroup(parents)
    logits = [decoder.first_logits[parents], *map(decoder.step, tokens.T[:-1])]
    return torch.stack(logits, 1).float().log_softmax(-1).gather(2, tokens[..., None]).flatten()
