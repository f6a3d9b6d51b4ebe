"""The fast implementation of log-probs: shared prompts, shared prefixes and repeated samples are computed once."""

import logging
import os
from collections.abc import Sequence
from itertools import groupby

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from apex.core import Turn
from apex.models.batching import pad
from apex.models.language_model import LanguageModel
from apex.models.logprobs import PlainScorer, Scorer, TokenScores, score_tokens
from apex.models.prefix_tree import PrefixTree, additive_mask

log = logging.getLogger(__name__)
_LOGITS_AT_ONCE = 2**25


class TreeScorer:
    """Runs a micro-batch as one prefix tree under a tree-shaped attention mask, with no padding in the decoder."""

    def split(self, turns: Sequence[Turn], budget: int) -> list[list[int]]:
        order = sorted(range(len(turns)), key=lambda i: (len(turns[i].prompt_ids), turns[i].prompt_ids, turns[i].ids))
        batches: list[list[int]] = []
        used = 0
        for prompt, members in groupby(order, key=lambda i: turns[i].prompt_ids):
            group = list(members)
            replies = [(), *(turns[i].ids for i in group)]
            fresh = [len(b) - len(os.path.commonprefix([a, b])) for a, b in zip(replies, replies[1:], strict=False)]
            if not batches or used + len(prompt) + sum(fresh) > budget:
                batches.append([])
                used = 0
            used += len(prompt)
            for position, tokens in zip(group, fresh, strict=True):
                if batches[-1] and tokens and used + tokens > budget:  # The group alone is over the budget.
                    batches.append([])
                    used, tokens = len(prompt), len(turns[position].ids)
                batches[-1].append(position)
                used += tokens
        return batches

    def __call__(self, model: LanguageModel, turns: Sequence[Turn], temperature: float = 1.0) -> TokenScores:
        with model.autocast():
            hidden, nodes = (_t5_states if model.encoder_decoder else _causal_states)(model, turns)
        head = model.network.get_output_embeddings()

        def score(states: Tensor, rows: Tensor, tokens: Tensor) -> tuple[Tensor, Tensor]:
            with model.autocast():
                logits = head(states)
            return score_tokens(logits, rows, tokens, temperature)

        # Logits are made only for nodes that predict a sampled token. Past one chunk, backward makes them again.
        needed, rows = torch.tensor(nodes).unique(return_inverse=True)
        tokens = torch.tensor([token for turn in turns for token in turn.ids])
        size = max(1, _LOGITS_AT_ONCE // head.weight.shape[0])
        parts, places = [], []
        for chunk, states in enumerate(hidden[needed.to(model.device)].split(size)):
            place = (rows // size == chunk).nonzero()[:, 0]
            inputs = (states, (rows[place] % size).to(model.device), tokens[place].to(model.device))
            parts.append(checkpoint(score, *inputs, use_reentrant=False) if len(needed) > size else score(*inputs))
            places.append(place)
        order = torch.cat(places).argsort().to(model.device)
        return TokenScores(*(torch.cat(field)[order] for field in zip(*parts, strict=True)))


def _causal_states(model: LanguageModel, turns: Sequence[Turn]) -> tuple[Tensor, list[int]]:
    """The last hidden state of each node, and the node that predicts each sampled token."""
    tree, device = PrefixTree(), model.device
    nodes = [n for turn in turns for n in tree.add(turn.prompt_ids + turn.ids[:-1])[len(turn.prompt_ids) - 1 :]]
    output = model.network.base_model(
        input_ids=torch.tensor([tree.tokens], device=device),
        position_ids=torch.tensor([tree.depths], device=device),
        attention_mask=additive_mask(tree.visible(device), model.network.dtype),
        use_cache=False,
    )
    return output.last_hidden_state[0], nodes


def _t5_states(model: LanguageModel, turns: Sequence[Turn]) -> tuple[Tensor, list[int]]:
    """As `_causal_states`. T5's decoder takes no positions, so its blocks are given the position bias directly."""
    network, tree, device = model.network, PrefixTree(), model.device
    prompts = {ids: root for root, ids in enumerate(dict.fromkeys(turn.prompt_ids for turn in turns))}
    nodes = [n for t in turns for n in tree.add((model.decoder_start_id, *t.ids[:-1]), prompts[t.prompt_ids])]
    ids, mask = pad(list(prompts), device)
    encoded = network.encoder(input_ids=ids, attention_mask=mask).last_hidden_state[mask.bool()][None]
    own_prompt = torch.tensor(tree.roots, device=device)[:, None] == mask.nonzero()[:, 0]

    decoder, depths, longest = network.decoder, torch.tensor(tree.depths, device=device), max(tree.depths) + 1
    bias = decoder.block[0].layer[0].SelfAttention.compute_bias(longest, longest, device=device)
    bias = bias.index_select(2, depths).index_select(3, depths)
    self_mask, cross_mask = additive_mask(tree.visible(device), bias.dtype), additive_mask(own_prompt, bias.dtype)
    hidden = decoder.embed_tokens(torch.tensor([tree.tokens], device=device))
    for block in decoder.block:
        hidden = block(hidden, self_mask, bias, encoded, cross_mask, None)[0]
    hidden = decoder.final_layer_norm(hidden)[0]
    scaled = getattr(network.config, "scale_decoder_outputs", network.config.tie_word_embeddings)
    return hidden * network.config.d_model**-0.5 if scaled else hidden, nodes


def best_scorer(model: LanguageModel) -> Scorer:
    """The tree scorer if it gives this model's own log-probs on a probe, else the plain one."""
    reason = _why_unsuited(model)
    if reason:
        log.warning("%s: training on plain padded batches, which is slower: %s", model.network.name_or_path, reason)
    return PlainScorer() if reason else TreeScorer()


@torch.no_grad()
def _why_unsuited(model: LanguageModel) -> str:
    config = model.network.config
    if getattr(config, "sliding_window", None) or getattr(config, "attention_chunk_size", None):
        return "its attention has a window"
    if getattr(config, "final_logit_softcapping", None):
        return "it caps its logits"
    first, second = model.codec.prompts(["Who wrote it?", "Who built the old bridge?"])
    replies = model.codec.targets(["It was her, I think.", "It was not.", "Nobody did."])
    probe = [Turn("", prompt, ids) for prompt in (first, second) for ids in replies]
    try:
        fast = TreeScorer()(model, probe).logprobs
    except (AttributeError, IndexError, RuntimeError, TypeError, ValueError) as error:
        return f"it does not take a tree-shaped mask ({type(error).__name__})"
    gap = float((fast - PlainScorer()(model, probe).logprobs).abs().mean())
    tolerance = 1e-4 if model.device.type == "cpu" else 0.1
    return "" if gap <= tolerance else f"a tree-shaped mask changes its log-probs by {gap:.2g}"
