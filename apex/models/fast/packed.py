"""A network's forward pass over tokens packed into one row, with no padding."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate, chain, groupby
from typing import Any, cast

import torch
from torch import Tensor

from apex.models.batching import length_batches, pad
from apex.models.fast.attention import Layout, dot_product_attention
from apex.models.language_model import LanguageModel

_CPU_ENCODER_TOKENS = 1024
"""A batch this small stays in a CPU's cache."""


def packed_states(
    model: LanguageModel, tokens: Tensor, positions: Tensor, layout: Layout, encoded: Tensor | None = None
) -> Tensor:
    """Return the output layer's input for each token. T5 needs `encoded`, and gets its positions from `layout`."""
    network = model.network
    unused = torch.zeros(1, 1, 1, 1, device=tokens.device)  # Given a mask or a bias, transformers builds none.
    if encoded is None:
        inputs = {"input_ids": tokens[None], "position_ids": positions[None], "attention_mask": unused}
        states = network.base_model(**inputs, use_cache=False, layout=layout).last_hidden_state[0]
    else:
        hidden = network.decoder.embed_tokens(tokens[None])
        for block in network.decoder.block:
            hidden = block(hidden, None, unused, encoded[None], None, unused, layout=layout)[0]
        states = _t5_output(network, hidden[0])
    return cast(Tensor, states)


def t5_step(model: LanguageModel, tokens: Tensor, layout: Layout, read: Callable[[Any, Tensor], Tensor]) -> Tensor:
    """Return what `packed_states` would, where `read` gives a module's cross-attention from its queries alone.

    T5's own blocks would make the prompts' keys and values again for every token.
    """
    decoder = model.network.decoder
    hidden = decoder.embed_tokens(tokens)
    for own, cross, feed_forward in (block.layer for block in decoder.block):
        module, normed = own.SelfAttention, own.layer_norm(hidden)
        query, key, value = (t5_heads(module, name, normed) for name in "qkv")
        hidden = hidden + module.o(layout(module, query, key, value, 1.0).flatten(1))
        module, normed = cross.EncDecAttention, cross.layer_norm(hidden)
        hidden = feed_forward(hidden + module.o(read(module, t5_heads(module, "q", normed)).flatten(1)))
    return _t5_output(model.network, hidden)


def t5_heads(module: Any, name: str, states: Tensor) -> Tensor:
    """Return an attention module's `q`, `k` or `v` for these states, as [tokens, heads, width]."""
    return torch.unflatten(getattr(module, name)(states), 1, (module.n_heads, -1))


def _t5_output(network: Any, hidden: Tensor) -> Tensor:
    states: Tensor = network.decoder.final_layer_norm(hidden)
    scaled = getattr(network.config, "scale_decoder_outputs", network.config.tie_word_embeddings)
    return states * network.config.d_model**-0.5 if scaled else states


@torch.no_grad()
def routes_every_layer(model: LanguageModel) -> bool:
    """Whether every layer uses `layout`. One may drop it, or mix tokens by other means than attention."""
    config, seen, token = model.network.config, set(), torch.zeros(1, dtype=torch.long, device=model.device)

    def layout(module: Any, query: Tensor, key: Tensor, value: Tensor, scale: float | None) -> Tensor:
        seen.add(module)
        return query

    with model.autocast():
        packed_states(model, token, token, layout, encode(model, [[0]])[0] if model.encoder_decoder else None)
    return bool(len(seen) == (2 * config.num_decoder_layers if model.encoder_decoder else config.num_hidden_layers))


def encode(model: LanguageModel, prompts: Sequence[Sequence[int]]) -> tuple[Tensor, list[range]]:
    """Return the encoder's states as [tokens, width], and the range of each prompt's tokens among them."""
    lengths, cpu = [len(prompt) for prompt in prompts], model.device.type == "cpu"
    batches = _filled(lengths, _CPU_ENCODER_TOKENS) if cpu else length_batches(lengths, 2 * sum(lengths))
    parts = [(_encode_packed if cpu else _encode_padded)(model, [prompts[i] for i in batch]) for batch in batches]
    order = [position for batch in batches for position in batch]
    ends = dict(zip(order, accumulate(lengths[position] for position in order), strict=True))
    return torch.cat(parts), [range(ends[i] - length, ends[i]) for i, length in enumerate(lengths)]


def _filled(lengths: Sequence[int], budget: int) -> list[list[int]]:
    """Return positions in batches, whose items each begin within the same stretch of `budget` tokens."""
    starts = list(accumulate(lengths, initial=0))
    return [list(batch) for _, batch in groupby(range(len(lengths)), key=lambda i: starts[i] // budget)]


def _encode_padded(model: LanguageModel, prompts: Sequence[Sequence[int]]) -> Tensor:
    ids, mask = pad(prompts, model.device)
    return cast(Tensor, model.network.encoder(input_ids=ids, attention_mask=mask).last_hidden_state[mask.bool()])


def _encode_packed(model: LanguageModel, prompts: Sequence[Sequence[int]]) -> Tensor:
    """Encode prompts with attention over one at a time, which costs a CPU less than padding and its masks do."""
    encoder, lengths = model.network.encoder, [len(prompt) for prompt in prompts]
    table = encoder.block[0].layer[0].SelfAttention.compute_bias(max(lengths), max(lengths)).to(model.dtype)
    biases = {length: table[..., :length, :length].contiguous() for length in lengths}

    def layout(module: Any, query: Tensor, key: Tensor, value: Tensor, scale: float | None) -> Tensor:
        sides = [[own.transpose(0, 1)[None] for own in side.split(lengths)] for side in (query, key, value)]
        attend = partial(dot_product_attention, scale=scale)
        outputs = (attend(q, k, v, biases[length]) for q, k, v, length in zip(*sides, lengths, strict=True))
        return torch.cat([output[0].transpose(0, 1) for output in outputs])

    hidden, unused = encoder.embed_tokens(torch.tensor([[*chain(*prompts)]])), torch.zeros(1, 1, 1, 1)
    for block in encoder.block:
        hidden = block(hidden, None, unused, layout=layout)[0]
    return cast(Tensor, encoder.final_layer_norm(hidden)[0])


def distance_bias(model: LanguageModel, longest: int) -> Callable[[Tensor], Tensor]:
    """Return T5's position bias, as a map from [blocks, queries, keys] distances to [blocks, heads, queries, keys]."""
    attention = model.network.decoder.block[0].layer[0].SelfAttention
    table = attention.compute_bias(longest, 1, device=model.device)[0, :, :, 0].to(model.dtype)

    def look_up(distances: Tensor) -> Tensor:
        found = table.index_select(1, distances.clamp(min=0).flatten())
        return torch.unflatten(found, 1, distances.shape).transpose(0, 1)

    return look_up
