"""Whether the packed paths give a model's own log-probs. A model that they do not suit gets the plain ones."""

import logging
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from apex.core import Turn
from apex.models.language_model import LanguageModel
from apex.models.logprobs import PlainScorer, Scorer
from apex.models.paged_decoder import PagedDecoder
from apex.models.tree_scorer import TreeScorer

log = logging.getLogger(__name__)
_verdicts: WeakKeyDictionary[LanguageModel, bool] = WeakKeyDictionary()


def best_scorer(model: LanguageModel) -> Scorer:
    return TreeScorer() if packs(model) else PlainScorer()


def packs(model: LanguageModel) -> bool:
    """Probes each model once, and says why if the answer is no."""
    if model not in _verdicts:
        if reason := _why_unsuited(model):
            log.warning("%s: running on plain padded batches, which is slower: %s", model.network.name_or_path, reason)
        _verdicts[model] = not reason
    return _verdicts[model]


@torch.no_grad()
def _why_unsuited(model: LanguageModel) -> str:
    config = model.network.config
    # A short probe would not show these.
    if getattr(config, "sliding_window", None) or getattr(config, "attention_chunk_size", None):
        return "its attention has a window"
    if getattr(config, "final_logit_softcapping", None):
        return "it caps its logits"
    if (getattr(config, "rope_parameters", None) or {}).get("rope_type") in ("dynamic", "longrope"):
        return "its positions depend on the length of the batch"
    if not model.takes_layouts:
        return "it does not use torch's fused attention"
    prompts = model.codec.prompts(["Who wrote it?", "Who built the old bridge?"])
    replies = [ids[:3] for ids in model.codec.targets(["It was her, I think.", "It is not so.", "Nobody did that."])]
    probe = [Turn("", prompt, ids) for prompt in prompts for ids in replies]
    try:
        found = [TreeScorer()(model, probe).logprobs, _decoded(model, prompts, replies)]
    except (AttributeError, IndexError, RuntimeError, TypeError, ValueError) as error:
        return f"it does not take packed tokens ({type(error).__name__})"
    gap = float((torch.stack(found) - PlainScorer()(model, probe).logprobs).abs().mean(1).max())
    tolerance = 1e-4 if model.dtype == torch.float32 else 0.1
    return "" if gap <= tolerance else f"packing changes its log-probs by {gap:.2g}"


def _decoded(model: LanguageModel, prompts: list[tuple[int, ...]], replies: list[tuple[int, ...]]) -> Tensor:
    """The log-probs of every reply after every prompt, a token at a time."""
    tokens = torch.tensor(replies * len(prompts), device=model.device)
    parents = [row for row in range(len(prompts)) for _ in replies]
    with model.autocast():
        decoder = PagedDecoder(model, prompts, len(replies), tokens.shape[1])
        decoder.regroup(parents)
        logits = [decoder.first_logits[parents], *map(decoder.step, tokens.T[:-1])]
    return torch.stack(logits, 1).float().log_softmax(-1).gather(2, tokens[..., None]).flatten()
