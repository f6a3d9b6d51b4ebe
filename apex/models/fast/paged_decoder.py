"""The fast decoder: one page of cache per prompt, allocated once and shared by all of that prompt's samples."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from apex.models.batching import pad
from apex.models.fast.attention import Grid, attend, attend_after_prefix, mask_bias
from apex.models.fast.cross_attention import attend_to_states, reads_states
from apex.models.fast.packed import distance_bias, encode, packed_states, t5_heads, t5_step
from apex.models.fast.prefix_tree import PrefixTree
from apex.models.fast.shared_prefix import shared_length
from apex.models.fast.tree_attention import TreeAttention
from apex.models.language_model import LanguageModel

_LIVE_SHARE = 0.7
"""Once fewer of the pages than this have a row left, the others are dropped."""


def prefix_kept_once(model: LanguageModel, prompts: Sequence[Sequence[int]]) -> int:
    """Return how many of the prompts' first tokens the cache holds once for all pages. On a GPU, each page has them."""
    return shared_length(prompts) if prompts[1:] and model.device.type == "cpu" and not model.encoder_decoder else 0


class _Pages:
    """Each attention module's keys and values, [2, pages, heads, slots, width]. A prompt fills the first slots."""

    def __init__(self, prompt_tokens: Tensor, room: int) -> None:
        self._prompt_tokens, self._room = prompt_tokens, room
        self._stores: dict[Any, Tensor] = {}

    def of(self, module: Any, key: Tensor, value: Tensor) -> Tensor:
        """Return the module's keys and values. The first call for a module must bring those of the prompts."""
        if module not in self._stores:
            (pages, filled), (_, heads, width) = self._prompt_tokens.shape, key.shape
            store = self._stores[module] = key.new_empty(2, pages, heads, filled + self._room, width)
            store[:, :, :, filled:] = 0  # An unused slot is masked, but must still be finite.
            for part, tokens in zip(store, (key, value), strict=True):
                part[:, :, :filled] = tokens[self._prompt_tokens].transpose(1, 2)
        return self._stores[module]

    def keep(self, pages: Tensor) -> None:
        """Drop all other pages."""
        for module, store in self._stores.items():
            self._stores[module] = store[:, pages]


class PagedDecoder:
    """A `Decoder` whose rows are masks over the slots of their page, so they fork and end without copying a key."""

    def __init__(self, model: LanguageModel, prompts: Sequence[Sequence[int]], samples: int, steps: int) -> None:
        self._model, self._whole_pages = model, False
        self._head, device = model.network.get_output_embeddings(), model.device
        tree = PrefixTree()
        added = {} if model.encoder_decoder else {ids: tree.add(ids) for ids in sorted(map(tuple, prompts))}
        paths = [added.get(tuple(prompt), []) for prompt in prompts]
        shared = prefix_kept_once(model, prompts)
        self._prefix = _Pages(torch.arange(shared)[None], 0) if shared else None
        tokens, real = pad([path[shared:] for path in paths], device)
        room = samples * (steps - 1) + model.encoder_decoder
        self._own = _Pages(tokens, room)
        self._visible = torch.nn.functional.pad(real.bool(), (0, room))
        self._next_slot = real.sum(1)
        self._positions = self._next_slot + shared
        self._arrange(torch.arange(len(prompts), device=device))

        if model.encoder_decoder:
            encoded, spans = encode(model, prompts)
            tokens, real = pad(spans, device)
            self._sources = encoded[tokens] if reads_states(model, tokens.shape[1], samples * steps) else None
            modules = [block.layer[1].EncDecAttention for block in model.network.decoder.block]
            pages, modules = _Pages(tokens, 0), modules if self._sources is None else []
            self._cross = {m: pages.of(m, t5_heads(m, "k", encoded), t5_heads(m, "v", encoded)) for m in modules}
            self._cross_bias = mask_bias(real[:, None].bool(), model.network.config, model.dtype)
            self._slot_positions = torch.zeros_like(self._visible, dtype=torch.long)
            self._distance_bias = distance_bias(model, steps)
            self.first_logits = self.step(torch.full_like(self._positions, model.decoder_start_id))
        else:
            self.first_logits = self._head(self._prefill(tree)[[path[-1] for path in paths]])

    def regroup(self, parents: Sequence[int], final: bool = False) -> None:
        self._whole_pages = final
        if list(parents) == list(range(len(self._page))):
            return
        rows = torch.tensor(parents, device=self._model.device)
        page, self._visible, self._positions = self._page[rows], self._visible[rows], self._positions[rows]
        if not (final or self._model.encoder_decoder):
            live, renumbered = page.unique(return_inverse=True)
            if len(live) < _LIVE_SHARE * len(self._next_slot):
                self._own.keep(live)
                self._next_slot = self._next_slot[live]
                page = renumbered
        self._arrange(page)

    def step(self, tokens: Tensor) -> Tensor:
        """Decode one token. A graph can replay this: it works in place, and after a final `regroup` never syncs."""
        model, slots = self._model, self._next_slot[self._page] + self._lane
        self._next_slot += self._rows_per_page
        self._visible.scatter_(1, slots[:, None], True)
        used = slice(None if self._whole_pages else int(self._next_slot.max()))
        bias = mask_bias(self._visible[:, used][self._grid], model.network.config, model.dtype)
        if model.encoder_decoder:  # All of T5's rows are at one position.
            self._slot_positions[self._page, slots] = self._positions
            bias = bias + self._distance_bias(self._positions[:1] - self._slot_positions[:, None, used])

        def layout(module: Any, query: Tensor, key: Tensor, value: Tensor, scale: float | None) -> Tensor:
            keys, values = own = self._own.of(module, key, value)
            keys[self._page, :, slots], values[self._page, :, slots] = key, value
            if self._prefix:
                prefix = self._prefix.of(module, key, value)[:, 0]
                grid = Grid(self._grid, self._page, self._lane)
                return attend_after_prefix(query, own[..., used, :], prefix, bias, scale, grid)
            output = attend(query[self._grid], keys[:, :, used], values[:, :, used], bias, scale)
            return output[self._page, self._lane]

        if model.encoder_decoder:
            logits: Tensor = self._head(t5_step(model, tokens, layout, self._read_prompts))
        else:
            logits = self._head(packed_states(model, tokens, self._positions, layout))
        self._positions += 1
        return logits

    def _read_prompts(self, module: Any, query: Tensor) -> Tensor:
        if self._sources is None:
            keys, values = self._cross[module]
            output = attend(query[self._grid], keys, values, self._cross_bias, 1.0)
        else:
            output = attend_to_states(module, query[self._grid], self._sources, self._cross_bias)
        return output[self._page, self._lane]

    def _prefill(self, tree: PrefixTree) -> Tensor:
        """Run the prompts as one tree, so that an instruction that they share is computed once."""
        attention, device = TreeAttention(self._model, tree), self._model.device

        def layout(module: Any, query: Tensor, key: Tensor, value: Tensor, scale: float | None) -> Tensor:
            for pages in filter(None, (self._own, self._prefix)):
                pages.of(module, key, value)
            return attention(module, query, key, value, scale)

        tokens, depths = torch.tensor([tree.tokens, tree.depths], device=device)
        return packed_states(self._model, tokens, depths, layout)

    def _arrange(self, page: Tensor) -> None:
        """Lay the rows, which are in the order of their pages, on a grid of [pages, lanes]. Its gaps hold row 0."""
        rows = torch.arange(len(page), device=page.device)
        self._page, self._lane = page, rows - torch.searchsorted(page, page)
        self._rows_per_page = page.bincount(minlength=len(self._next_slot))
        self._grid = page.new_zeros(len(self._next_slot), int(self._rows_per_page.max()))
        self._grid[page, self._lane] = rows
