"""Converts between text and token ids."""

import unicodedata
from collections.abc import Sequence
from typing import Any

from transformers import AutoTokenizer, GenerationConfig

from apex.core import Completion, InputError, Turn
from apex.core.batch_cache import BatchCache
from apex.core.errors import require
from apex.models.loading import pretrained, read_config

_SLOT = "\ue000"
_PLAIN_FORMS = {"Đ": "D", "đ": "d", "Ł": "L", "ł": "l", "Ø": "O", "ø": "o", "æ": "ae", "ı": "i", "ð": "d", "ʻ": "'"}


class TextCodec:
    """A tokenizer with its model's prompt format and stop tokens. Special tokens inside users' text stay text."""

    def __init__(self, tokenizer: Any, stop_ids: Sequence[int], encoder_decoder: bool) -> None:
        self.tokenizer = tokenizer
        self.stop_ids = tuple(stop_ids)
        self._special = set(tokenizer.all_special_ids) - {tokenizer.unk_token_id} | set(stop_ids)
        self._forms: BatchCache[str, str] = BatchCache(65536)
        self._before, self._after = self._frame(encoder_decoder)

    @classmethod
    def for_tokenizer(cls, tokenizer: Any, generation_config: Any, encoder_decoder: bool) -> "TextCodec":
        """Build a codec that stops at the end-of-sequence tokens of the tokenizer and the generation config."""
        stops = generation_config.eos_token_id
        stop_ids = [tokenizer.eos_token_id, *(stops if isinstance(stops, list) else [stops])]
        stop_ids = [token for token in dict.fromkeys(stop_ids) if token is not None]
        require(stop_ids, f"{tokenizer.name_or_path}: the tokenizer has no end-of-sequence token; set its eos_token")
        return cls(tokenizer, stop_ids, encoder_decoder)

    @classmethod
    def load(cls, name: str) -> "TextCodec":
        """Load a model's codec, without its weights."""
        config = read_config(name)
        try:
            generation = pretrained(GenerationConfig, name)
        except InputError:
            generation = GenerationConfig.from_model_config(config)
        return cls.for_tokenizer(pretrained(AutoTokenizer, name), generation, bool(config.is_encoder_decoder))

    def completion(self, turn: Turn) -> Completion:
        """Decode a sampled turn. It is finished if it ends in a stop token."""
        finished = turn.ids[-1] in self.stop_ids
        return Completion(self.decode(turn.ids[:-1] if finished else turn.ids), turn, finished)

    def prompts(self, texts: Sequence[str]) -> list[tuple[int, ...]]:
        """Encode each text as a prompt, inside the chat template or the tokenizer's own special tokens."""
        return [(*self._before, *ids, *self._after) for ids in self._encode(texts)]

    def targets(self, texts: Sequence[str]) -> list[tuple[int, ...]]:
        """Encode each text as a reply, which ends in a stop token."""
        return [(*ids, self.stop_ids[0]) for ids in self._encode(texts)]

    def turns(self, prompts: Sequence[str], replies: Sequence[str], tokens: int | None = None) -> list[Turn]:
        """Encode each prompt and its reply as a turn, with the reply whole or cut to its first `tokens`."""
        distinct = list(dict.fromkeys(prompts))
        encoded = dict(zip(distinct, self.prompts(distinct), strict=True))
        return [Turn("", encoded[p], ids[:tokens]) for p, ids in zip(prompts, self.targets(replies), strict=True)]

    def decode(self, ids: Sequence[int]) -> str:
        """Return the text of these ids, without special tokens or outer whitespace."""
        return str(self.tokenizer.decode(ids, skip_special_tokens=True, clean_up_tokenization_spaces=False)).strip()

    def clip(self, texts: Sequence[str], tokens: int) -> list[str]:
        """Cut each text to its first `tokens` tokens."""
        rows = self._encode(texts)
        return [
            text if len(ids) <= tokens else self.decode(ids[:tokens]) for text, ids in zip(texts, rows, strict=True)
        ]

    def can_write(self, text: str) -> bool:
        """Whether the text is unchanged by encoding and decoding."""
        return self.decode(self._encode([text])[0]) == text

    def _encode(self, texts: Sequence[str]) -> list[list[int]]:
        if not texts:
            return []
        characters = list({character for text in texts if not text.isascii() for character in text})
        forms = dict(zip(map(ord, characters), self._forms.fetch(characters, self._render), strict=True))
        rendered = [text if text.isascii() else text.translate(forms) for text in texts]
        rows = self.tokenizer(rendered, add_special_tokens=False, split_special_tokens=True, verbose=False).input_ids
        # SentencePiece vocabularies hold `</s>` as an ordinary piece, which `split_special_tokens` does not reach.
        return [[token for token in row if token not in self._special] for row in rows]

    def _render(self, characters: list[str]) -> list[str]:
        """Return each character or, if the vocabulary lacks it, its unaccented form: T5 would lose the ứ of Đức."""
        rows, unknown = self.tokenizer(characters, add_special_tokens=False).input_ids, self.tokenizer.unk_token_id
        return [
            _PLAIN_FORMS.get(character, unicodedata.normalize("NFKD", character)[0]) if unknown in ids else character
            for character, ids in zip(characters, rows, strict=True)
        ]

    def _frame(self, encoder_decoder: bool) -> tuple[list[int], list[int]]:
        """Return the ids that go before and after a prompt: a chat template, or the tokenizer's special tokens."""
        tokenizer = self.tokenizer
        if tokenizer.chat_template and not encoder_decoder:
            chat = [{"role": "user", "content": _SLOT}]
            parts = tokenizer.apply_chat_template(chat, tokenize=False, add_generation_prompt=True).split(_SLOT)
            before, after = tokenizer(parts, add_special_tokens=False).input_ids
            return before, after
        bare, marked = tokenizer("a", add_special_tokens=False).input_ids, tokenizer("a").input_ids
        start = marked.index(bare[0])
        return marked[:start], marked[start + len(bare) :] if encoder_decoder else self._encode(["\n\n"])[0]
