"""The fast implementation of log-probs: shared prompts, shared prefixes and repeated samples are computed once."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby, pairwise

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from apex.core import Turn
from apex.models.fast.packed import encode, packed_states
from apex.models.fast.prefix_tree import PrefixTree
from apex.models.fast.shared_prefix import SharedPrefix, shared_length
from apex.models.fast.tree_attention import TreeAttention
from apex.models.language_model import LanguageModel
from apex.models.logprobs import Scorer, TokenScores, score_tokens

_LOGITS_AT_ONCE = {"cpu": 2**26, "gpu": 2**28}


@dataclass(frozen=True)
class TreeScorer:
    """A `Scorer` that runs a micro-batch as one prefix tree, with no padding in the decoder."""

    shares_prompts: bool = True
    """Whether prompts that begin alike share that work, as they do not in an encoder."""
    prefix: SharedPrefix | None = None
    """What every prompt begins with, if that has been computed already."""

    def split(self, turns: Sequence[Turn], budget: int) -> list[list[int]]:
        """Split the turns. A long prefix that all of them share is not counted against the budget."""
        if self.shares_prompts and (shared := shared_length({turn.prompt_ids for turn in turns})):
            turns = [replace(turn, prompt_ids=turn.prompt_ids[shared:]) for turn in turns]
        if any(later[: len(p)] == p for p, later in pairwise(sorted({turn.prompt_ids for turn in turns}))):
            return _split_transcripts(turns, budget)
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
            hidden, nodes = _states(model, turns, self.prefix)
        chunks = list(_score_chunks(model, turns, hidden, nodes, temperature))
        again = partial(checkpoint, use_reentrant=False)  # Past one chunk, backward makes the logits again.
        parts = [again(score, states) if len(chunks) > 1 else score(states) for score, states, _ in chunks]
        order = torch.cat([places for _, _, places in chunks]).argsort()
        return TokenScores(*(torch.cat(field)[order] for field in zip(*parts, strict=True)))


@contextmanager
def sharing_prefix(scorer: Scorer, model: LanguageModel, batches: Sequence[Sequence[Turn]]) -> Iterator[Scorer]:
    """Yield a scorer for one update's micro-batches, which computes the prefix that they share only once.

    The prefix's part of the gradient is added when the block ends. So it is not for several workers, which exchange
    gradients in their last pass, and whose scorer is of another class.
    """
    prompts = {turn.prompt_ids for batch in batches for turn in batch}
    if isinstance(scorer, TreeScorer) and scorer.shares_prompts and batches[1:] and (length := shared_length(prompts)):
        prefix = SharedPrefix(model, min(prompts)[:length])
        yield replace(scorer, prefix=prefix)
        prefix.backward()
    else:
        yield scorer


def _split_transcripts(turns: Sequence[Turn], budget: int) -> list[list[int]]:
    """Split turns whose prompts go on from one another's, so that a transcript stays together and is computed once."""
    batches: list[list[int]] = []
    used, before = 0, tuple[int, ...]()
    for ids, position in sorted((turn.prompt_ids + turn.ids, position) for position, turn in enumerate(turns)):
        shared = len(os.path.commonprefix([before, ids]))
        goes_on = shared == len(before) == used  # Alone it would take as much.
        if not batches or (used + len(ids) - shared > budget and not goes_on):
            batches.append([])
            used = shared = 0
        batches[-1].append(position)
        used, before = used + len(ids) - shared, ids
    return batches


def _score_chunks(
    model: LanguageModel, turns: Sequence[Turn], hidden: Tensor, nodes: Sequence[int], temperature: float
) -> Iterator[tuple[Callable[[Tensor], tuple[Tensor, Tensor]], Tensor, Tensor]]:
    """Yield the scoring work in chunks, so that logits exist only for a few of the predicting `nodes` at a time.

    Each chunk is a function that gives the fields of `TokenScores`, its input, and its tokens' positions among all.
    """
    head = model.network.get_output_embeddings()

    def score(rows: Tensor, tokens: Tensor, states: Tensor) -> tuple[Tensor, Tensor]:
        with model.autocast():
            logits = head(states)
        return score_tokens(logits, rows, tokens, temperature)

    needed, rows = torch.tensor(nodes).unique(return_inverse=True)
    tokens = torch.tensor([token for turn in turns for token in turn.ids])
    size = max(1, _LOGITS_AT_ONCE["cpu" if hidden.is_cpu else "gpu"] // head.weight.shape[0])
    for chunk, states in enumerate(hidden.index_select(0, needed.to(model.device)).split(size)):
        places = (rows // size == chunk).nonzero()[:, 0]
        own_rows, own_tokens, places = torch.stack([rows[places] % size, tokens[places], places]).to(model.device)
        yield partial(score, own_rows, own_tokens), states, places


def causal_tree(turns: Sequence[Turn]) -> tuple[PrefixTree, list[int]]:
    """Return the turns as the tree that a decoder-only model reads, and the node that predicts each sampled token."""
    tree = PrefixTree()
    paths = {ids: tree.add(ids) for ids in sorted({turn.prompt_ids + turn.ids[:-1] for turn in turns})}
    return tree, [n for t in turns for n in paths[t.prompt_ids + t.ids[:-1]][len(t.prompt_ids) - 1 :]]


def _states(model: LanguageModel, turns: Sequence[Turn], prefix: SharedPrefix | None) -> tuple[Tensor, list[int]]:
    """Return the last hidden state of each node after the prefix, and which of them predicts each sampled token."""
    if model.encoder_decoder:
        tree = PrefixTree()
        roots = {ids: root for root, ids in enumerate(dict.fromkeys(turn.prompt_ids for turn in turns))}
        nodes = [n for t in turns for n in tree.add((model.decoder_start_id, *t.ids[:-1]), roots[t.prompt_ids])]
        encoded, sources = encode(model, list(roots))
    else:
        tree, nodes = causal_tree(turns)
        encoded, sources = None, []
    first = prefix.length if prefix else 0
    tokens, depths = torch.tensor([tree.tokens[first:], tree.depths[first:]], device=model.device)
    attention = TreeAttention(model, tree, sources, first)
    states = packed_states(model, tokens, depths, prefix.before(attention) if prefix else attention, encoded)
    return states, [node - first for node in nodes]
