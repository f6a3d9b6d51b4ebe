"""Converts between text and token ids."""

import re
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, repeat
from typing import Any

from jinja2 import TemplateError
from transformers import AutoTokenizer, GenerationConfig

from apex.core import Completion, InputError, Prompt, Segment, Turn
from apex.core.chat import END_THINK, FINAL_CHANNEL, MARKS, THINK, before_stop, split_thought, without_channels
from apex.core.errors import require
from apex.models.chat_template import END_OF_EMPTY_THOUGHT, amend_template, end_of_turn, has_channels
from apex.models.loading import pretrained, read_config
from apex.models.spelling import Spelling

_SLOT = "\ue000"
_TAIL = 64
"""A stop string is first looked for in this many of a reply's last tokens."""


class TextCodec:
    """A tokenizer with its model's prompt format and stop tokens. Special tokens inside users' text stay text."""

    def __init__(self, tokenizer: Any, stop_ids: Sequence[int], encoder_decoder: bool) -> None:
        self.tokenizer = tokenizer
        self.stop_ids = tuple(stop_ids)
        self._special = set(tokenizer.all_special_ids) - {tokenizer.unk_token_id} | set(stop_ids)
        self.spelling = Spelling(tokenizer)
        self._templated = bool(tokenizer.chat_template) and not encoder_decoder
        self._encoder_decoder = encoder_decoder
        self._skipped_thought = self._marked(END_OF_EMPTY_THOUGHT) if self._templated else ()
        self._final_channel = self._marked(FINAL_CHANNEL) if self._templated and has_channels(tokenizer) else ()
        special = {number: token.content for number, token in tokenizer.added_tokens_decoder.items() if token.special}
        hidden = {*tokenizer.all_special_ids, *special, *stop_ids}
        shown = MARKS if has_channels(tokenizer) else (THINK, END_THINK)
        self._hidden = hidden - {number for number, mark in special.items() if mark in shown}
        marks = set(special.values())
        marks |= {*tokenizer.convert_ids_to_tokens(list(self._special)), _SLOT}
        self._marks = re.compile("|".join(map(re.escape, sorted(filter(None, marks), key=len, reverse=True))))

    @classmethod
    def for_tokenizer(cls, tokenizer: Any, generation_config: Any, encoder_decoder: bool) -> "TextCodec":
        """Build a codec that stops where the chat template ends a turn, and at every end-of-sequence token."""
        templated = tokenizer.chat_template and not encoder_decoder
        if templated:
            amend_template(tokenizer)
        stops = generation_config.eos_token_id
        turn_end = end_of_turn(tokenizer) if templated else None
        candidates = [turn_end, tokenizer.eos_token_id, *(stops if isinstance(stops, list) else [stops])]
        stop_ids = [token for token in dict.fromkeys(candidates) if token is not None]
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

    def completion(self, turn: Turn, stop: Sequence[str] = (), asked: str = "") -> Completion:
        """Decode a sampled turn. It is finished at a stop token, or at a stop string, past which its ids are cut.

        What it copied from its prompt, `asked`, is spelled as it is there, even in letters that the tokenizer lacks.
        """
        prompt, ids = turn.prompt_ids, turn.ids
        if stop and self._read(prompt, ids, stop)[2]:
            end = bisect_left(range(len(ids)), True, key=lambda count: self._read(prompt, ids[:count], stop)[2])
            turn = replace(turn, ids=turn.ids[:end], logprobs=turn.logprobs[:end])
        thought, text, stopped = self._read(prompt, self._unended(turn.ids), stop)
        text = self.spelling.restore(text, "\n".join([asked, *(segment.text for segment in Prompt.of(asked).reply)]))
        return Completion(text.strip(), turn, stopped or turn.ids[-1] in self.stop_ids, thought=thought.lstrip())

    def has_stopped(self, prompt_ids: Sequence[int], ids: Sequence[int], stop: Sequence[str]) -> bool:
        """Whether a reply that is being sampled has just reached a stop string."""
        tail = self._text(ids[-_TAIL:])
        return any(mark in tail for mark in stop) and self._read(prompt_ids, ids, stop)[2]

    def prompts(self, texts: Sequence[str]) -> list[tuple[int, ...]]:
        """Encode each text or `Prompt`, inside the chat template or the tokenizer's own special tokens."""
        prompts = list(map(Prompt.of, texts))
        if self._encoder_decoder:  # Its decoder cannot be given a reply to go on with.
            whole = ["\n\n".join(filter(None, (_plain(p), "".join(s.text for s in p.reply)))) for p in prompts]
            return self._framed(whole)
        openings = self._chats(prompts) if self._templated else self._framed(list(map(_plain, prompts)))
        return [(*ids, *self._reply_so_far(ids, prompt.reply)) for ids, prompt in zip(openings, prompts, strict=True)]

    def as_trainer_prompt(self, prompt: Prompt) -> str | list[dict[str, str]]:
        """Return a prompt as other trainers take it: as messages for a chat model, and else as text."""
        return prompt.chat.messages(str(prompt)) if self._templated else _plain(prompt)

    def targets(self, texts: Sequence[str]) -> list[tuple[int, ...]]:
        """Encode each text as a reply, which ends in a stop token."""
        return [(*ids, self.stop_ids[0]) for ids in self._encode(texts)]

    def turns(self, prompts: Sequence[str], replies: Sequence[str], tokens: int | None = None) -> list[Turn]:
        """Encode each prompt and its reply as a turn, with the reply whole or cut to its first `tokens`.

        A whole reply begins by leaving any thought, which SFT must teach. For a cut one, the prompt does that.
        """
        distinct = list(dict.fromkeys(prompts))
        encoded = dict(zip(distinct, self.prompts(distinct), strict=True))
        turns = []
        for prompt, reply, ids in zip(prompts, replies, self.targets(replies), strict=True):
            asked = encoded[prompt]
            start = () if Prompt.of(prompt).reply else self._answer_start(asked, reply)
            turns.append(Turn("", asked, start + ids) if tokens is None else Turn("", asked + start, ids[:tokens]))
        return turns

    def decode(self, ids: Sequence[int]) -> str:
        """Return the text of these ids, without special tokens or outer whitespace."""
        return self._text(ids).strip()

    def clip(self, texts: Sequence[str], tokens: int) -> list[str]:
        """Cut each text to its first `tokens` tokens. What is left keeps its spelling."""
        rows = self._encode(texts)
        return [
            text if len(ids) <= tokens else self.spelling.prefix(text, self.decode(ids[:tokens]))
            for text, ids in zip(texts, rows, strict=True)
        ]

    def can_write(self, text: str) -> bool:
        """Whether the text is unchanged by encoding and decoding."""
        return self.decode(self._encode([text])[0]) == text

    def _encode(self, texts: Sequence[str]) -> list[list[int]]:
        if not texts:
            return []
        rendered = list(map(self.spelling.with_stand_ins, texts))
        rows = self.tokenizer(rendered, add_special_tokens=False, split_special_tokens=True, verbose=False).input_ids
        # SentencePiece vocabularies hold `</s>` as an ordinary piece, which `split_special_tokens` does not reach.
        return [[token for token in row if token not in self._special] for row in rows]

    def _reply_so_far(self, opening: tuple[int, ...], reply: Sequence[Segment]) -> tuple[int, ...]:
        """Encode the segments that follow a prompt. A reply that was written for the model has no thought."""
        written = iter(self._encode([segment.text for segment in reply if not segment.ids]))
        ids = chain(*(self._unended(segment.ids) if segment.ids else next(written) for segment in reply))
        return (*(self._answer_start(opening, reply[0].text) if reply and not reply[0].ids else ()), *ids)

    def _answer_start(self, prompt_ids: Sequence[int], reply: str) -> tuple[int, ...]:
        """Return what the model must write before a given reply, for that to be read as its answer."""
        if self._opens_thought(prompt_ids) and not split_thought(reply, opened=True)[1]:
            return self._skipped_thought
        return self._final_channel

    def _opens_thought(self, prompt_ids: Sequence[int]) -> bool:
        return self._templated and self._text(prompt_ids[-8:]).rstrip().endswith(THINK)

    def _marked(self, text: str) -> tuple[int, ...]:
        """Encode a piece of the template's own text, in which special tokens count."""
        return tuple(self.tokenizer(text, add_special_tokens=False).input_ids)

    def _unended(self, ids: tuple[int, ...]) -> tuple[int, ...]:
        return ids[:-1] if ids[-1] in self.stop_ids else ids

    def _text(self, ids: Sequence[int]) -> str:
        shown = [token for token in ids if token not in self._hidden]
        return without_channels(self.tokenizer.decode(shown, clean_up_tokenization_spaces=False))

    def _read(self, prompt_ids: Sequence[int], ids: Sequence[int], stop: Sequence[str]) -> tuple[str, str, bool]:
        """Return a reply's thought, the rest up to any stop string, and whether it has one."""
        opened = self._opens_thought(prompt_ids)
        reply, stopped = before_stop(self._text(ids), stop, opened)
        return *split_thought(reply, opened), stopped

    def _framed(self, texts: Sequence[str]) -> list[tuple[int, ...]]:
        """Encode texts for a model that has no chat template, with the special tokens that its tokenizer adds."""
        bare, marked = self.tokenizer("a", add_special_tokens=False).input_ids, self.tokenizer("a").input_ids
        start = marked.index(bare[0])
        after = marked[start + len(bare) :] if self._encoder_decoder else self._encode(["\n\n"])[0]
        return [(*marked[:start], *ids, *after) for ids in self._encode(texts)]

    def _chats(self, prompts: Sequence[Prompt]) -> list[tuple[int, ...]]:
        """Encode each chat as `apply_chat_template` does, except that a special token in a message stays text."""
        chats = [prompt.chat.messages(prompt) for prompt in prompts]
        quoted = [[mark for message in chat for mark in self._marks.findall(message["content"])] for chat in chats]
        parts = [self._applied(*pair).split(_SLOT) for pair in zip(prompts, chats, strict=True)]
        every = [*chain(*parts)]
        rows = iter(self.tokenizer(every, add_special_tokens=False, verbose=False).input_ids if every else ())
        encoded = []
        for own, marks in zip(parts, quoted, strict=True):
            between = chain(self._encode(marks)[: len(own) - 1], repeat([]))
            encoded.append(tuple(token for _ in own for token in (*next(rows), *next(between))))
        return encoded

    def _applied(self, prompt: Prompt, messages: Sequence[dict[str, str]]) -> str:
        """Return the text of a chat under the template, with a slot for each special token in its messages."""
        masked = [message | {"content": self._marks.sub(_SLOT, message["content"])} for message in messages]
        arguments = prompt.chat.template_arguments | {"tokenize": False, "add_generation_prompt": True}
        try:
            return str(self.tokenizer.apply_chat_template(masked, **arguments))
        except TemplateError as error:
            name = self.tokenizer.name_or_path
            raise InputError(
                f"{name}: its chat template refuses the prompt ({error}); change the `chat` keys"
            ) from error


def _plain(prompt: Prompt) -> str:
    return "\n\n".join(message["content"] for message in prompt.chat.messages(prompt))
