"""Cutting text into the words that a lexical index holds, in any script.

An index records the number of the analyzer that built it, and its queries are cut by the same one.
"""

import re
import unicodedata
from collections.abc import Callable, Mapping
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any

import regex

from apex.core.errors import require

_PLAIN_WORD = re.compile(r"\w+")
_ACCENTS = re.compile("[\u0300-\u036f]")
_OTHER_SCRIPT = regex.compile(r"[^\x00-\x7f\p{Latin}\p{Greek}\p{Cyrillic}\p{Common}\p{Inherited}]")

_SYLLABIC = r"[[\p{L}\p{Nl}]&&[\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}\p{Hangul}]--\u02bc]"
"""Korean has spaces, but its particles are written as part of the word before them."""
_SOUTHEAST_ASIAN = r"[\p{L}&&\p{Line_Break=Complex_Context}]"
"""The letters of Thai, Lao, Khmer, Myanmar and their neighbours, which put no space between words."""
_UNSPACED = rf"[{_SYLLABIC}{_SOUTHEAST_ASIAN}]"
_MARK = r"[\p{M}--\p{Inherited}]"
_OPTIONAL = regex.compile(
    r"[\p{Mn}&&[\p{scx=Arabic}\p{scx=Hebrew}\p{scx=Syriac}]]|[\u0640\u093c]"  # Vowel points, tatweel and nukta.
    rf"|(?<={_MARK}|{_UNSPACED})[\u200c\u200d\u2060\p{{Variation_Selector}}]+"  # Joiners and glyph variants.
    rf"|(?<={_UNSPACED}{_MARK}*)\u200b+",  # The invisible space between words.
    regex.V1,
)
"""The marks that one writer of a word puts in and another leaves out."""
_RUN = regex.compile(rf"((?:{_UNSPACED}{_MARK}*)+)|((?:[[\p{{L}}\p{{N}}_]--{_UNSPACED}]{_MARK}*)+)", regex.V1)
_CHARACTER = regex.compile(r".\p{M}*")
_OPENS_SENTENCE = regex.compile(r"(?<=(?:^|[.!?\n])\s*)")
_OTHER_DIGIT = regex.compile(r"[\p{Nd}--0-9]", regex.V1)


def plain_words(text: str) -> list[str]:
    """Return the runs of letters and digits. A combining mark ends one, and a clause without spaces is one."""
    return _PLAIN_WORD.findall(_folded(text))


def words(text: str) -> list[str]:
    """Return the words, with their marks. Text without spaces gives each character and each pair of neighbours.

    A character is a letter with its marks. Latin, Greek and Cyrillic text gives the same as in `plain_words`.
    """
    if (text := _folded(text)).isascii() or not _OTHER_SCRIPT.search(text):
        return _PLAIN_WORD.findall(text)
    text = _OTHER_DIGIT.sub(lambda digit: str(unicodedata.decimal(digit[0], digit[0])), _OPTIONAL.sub("", text))
    found: list[str] = []
    for unspaced, word in _RUN.findall(unicodedata.normalize("NFC", text)):  # NFC puts Hangul and kana together again.
        characters = _CHARACTER.findall(unspaced) if unspaced else [word]
        found += [*characters, *map("".join, pairwise(characters))]
    return found


def stop_words_in_names(text: str, stop_words: frozenset[str], analyzer: int, is_title: bool = False) -> list[str]:
    """Return the stop words that their capitals mark as a name or part of one, as in "It", "The Who" and "Vitamin A".

    The capital that opens a sentence marks nothing, unless the text is a title or has no other kind of word.
    """
    if analyzer < _FIRST_WITH_NAMES:
        return []
    found = list(_capitalised(stop_words).finditer(text))
    if found and not is_title and any(word[0].lower() not in stop_words for word in _PLAIN_WORD.finditer(text)):
        found = [word for word in found if word[0][1:].isupper() or not _OPENS_SENTENCE.match(text, word.start())]
    return [word[0].lower() for word in found]


ANALYZERS: dict[int, Callable[[str], list[str]]] = {1: plain_words, 2: words, 3: words}
_FIRST_WITH_NAMES = 3
ANALYZER = 3
"""The number of the analyzer that builds new indexes. A change to the words that it gives needs a new number."""


def analyzer_of(header: Mapping[str, Any], folder: Path) -> int:
    """Return the number of an index's analyzer. An index that names none was built by the first."""
    number: int = header.get("analyzer", 1)
    require(number in tuple(ANALYZERS), f"{folder}: was built by analyzer {number}; upgrade apex-searcher")
    return number


@cache
def _capitalised(listed: frozenset[str]) -> re.Pattern[str]:
    """Return a pattern for these words with a capital. It begins with that letter, which makes it fast to find."""
    rests = "|".join(f"(?<={word[0].upper()})(?i:{word[1:]})" for word in sorted(listed))
    initials = "".join(sorted({word[0].upper() for word in listed}))
    return re.compile(rf"[{initials}](?<![\w'’.].)(?=[A-Za-z]{{0,{max(map(len, listed)) - 1}}}\b)(?:{rests})\b")


def _folded(text: str) -> str:
    """Fold case and accents, since a small model's vocabulary cannot write every accent."""
    return _ACCENTS.sub("", unicodedata.normalize("NFKD", text)).casefold().replace("đ", "d")
