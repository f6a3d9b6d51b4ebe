"""The spelling of text for a tokenizer that lacks some of its letters, and the way back to the text's own."""

from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate, takewhile
from typing import Any

import regex
from anyascii import anyascii

_LETTER = r"[\p{L}\p{M}\p{N}]"
_PIECE = regex.compile(rf"{_LETTER}+|\S")
"""A word, or a single sign."""
_LETTERS = regex.compile(r"[\p{L}\p{M}]")
_LATIN_NAME = regex.compile(r"\P{L}*\p{Lu}[\p{Latin}\P{L}]*")
_SHORT = 3
"""A word of up to this many letters may equal a stand-in by chance, as "no" equals that of "nō"."""


class _Table(dict[int, str]):
    """A table for `str.translate`, which is filled as characters are met."""

    def __init__(self, form: Callable[[str], str]) -> None:
        self._form = form

    def __missing__(self, code: int) -> str:
        self[code] = self._form(chr(code))
        return self[code]


class Spelling:
    """A tokenizer's way to spell. A letter that it lacks gets a stand-in, so T5 reads "Wisława" as "Wislawa"."""

    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer
        self._stand_ins = _Table(self._stand_in)
        self._written = _Table(self._round_trip)

    def with_stand_ins(self, text: str) -> str:
        """Return the text with a stand-in for each character that the tokenizer lacks."""
        return text if text.isascii() else text.translate(self._stand_ins)

    def restore(self, reply: str, source: str) -> str:
        """Return a model's reply, with each word that it copied from `source` spelled as it is there.

        Where the source has several spellings of a word, the words around it decide, and then the first wins.
        """
        if source.translate(self._written) == source:
            return reply
        pieces = _PIECE.findall(source)
        forms = [piece.translate(self._written) for piece in pieces]
        copied = {form for form, piece in zip(forms, pieces, strict=True) if form and form != piece and form in reply}

        def respelled(found: regex.Match[str]) -> str:
            word = found[0]
            before = _PIECE.findall(reply[: found.start()])[::-1]
            after = _PIECE.findall(reply[found.end() :])
            neighbours = {
                at: _shared_words(before, forms[:at][::-1]) + _shared_words(after, forms[at + 1 :])
                for at, form in enumerate(forms)
                if form == word
            }
            best = max(neighbours, key=neighbours.__getitem__)
            is_sure = neighbours[best] or len(word) > _SHORT or word[0].isupper()
            return str(pieces[best]) if is_sure else word

        whole_words = "|".join(map(_as_whole_word, sorted(copied, key=len, reverse=True)))
        return regex.sub(whole_words, respelled, reply) if copied else reply

    def prefix(self, text: str, decoded: str) -> str:
        """Return the start of `text`, in its own spelling, of which `decoded` is the tokenizer's version."""
        wanted = len("".join(decoded.rstrip("\ufffd").split()))  # That sign stands for a character cut in two.
        lengths = accumulate((len(self._written[ord(character)].strip()) for character in text), initial=0)
        return text[: next((end for end, length in enumerate(lengths) if length >= wanted), len(text))]

    def lacks(self, character: str) -> bool:
        """Whether the tokenizer has no way to write the character."""
        return self._stand_ins[ord(character)] != character

    def _ids(self, text: str) -> list[int]:
        return list(self._tokenizer(text, add_special_tokens=False, split_special_tokens=True).input_ids)

    def _stand_in(self, character: str) -> str:
        if character.isascii() or self._tokenizer.unk_token_id not in self._ids(character):
            return character
        return anyascii(character).replace("`", "'")

    def _round_trip(self, character: str) -> str:
        if character.isspace():
            return character
        ids = self._ids(self._stand_ins[ord(character)])
        return str(self._tokenizer.decode(ids, skip_special_tokens=True, clean_up_tokenization_spaces=False)).strip()


def is_mostly(text: str, is_foreign: Callable[[str], bool]) -> bool:
    """Whether most of the text's words have a foreign letter. A name in Latin letters never counts as such a word."""
    if text.isascii():
        return False
    words = [word for word in text.split() if _LETTERS.search(word)]
    foreign = sum(any(map(is_foreign, _LETTERS.findall(word))) and not _LATIN_NAME.fullmatch(word) for word in words)
    return 2 * foreign > len(words)


def _as_whole_word(form: str) -> str:
    """Return a pattern that finds `form`, but not inside a longer word."""
    start = rf"(?<!{_LETTER})" if form[0].isalnum() else ""
    end = rf"(?!{_LETTER})" if form[-1].isalnum() else ""
    return start + regex.escape(form) + end


def _shared_words(first: Sequence[str], second: Iterable[str]) -> int:
    """Count the words among the pieces with which both begin."""
    shared = takewhile(lambda pair: pair[0] == pair[1], zip(first, second, strict=False))
    return sum(piece.isalnum() for piece, _ in shared)
