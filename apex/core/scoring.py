"""Exact match and token F1, as the official MuSiQue and HotpotQA scripts give them, and for other writing systems."""

import re
import string
import unicodedata
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

import regex

from apex.core.errors import require

RULES = ("musique", "hotpotqa", "multilingual")
"""`multilingual` drops the punctuation of every script, and counts characters in those that do not space words."""
_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ARTICLES = re.compile(r"\b(a|an|the)\b")
_CLOSED_ANSWERS = {"yes", "no", "noanswer"}
_ANY_PUNCTUATION = regex.compile(r"[\p{P}\u200b]")
_NON_LATIN = regex.compile(r"[\p{L}--\p{Latin}--\p{Common}]", regex.V1)
_UNSPACED = regex.compile(r"[\p{Han}\p{scx=Hiragana}\p{scx=Katakana}\p{Hangul}\p{Line_Break=Complex_Context}]\p{M}*")


@lru_cache(maxsize=65536)
def normalize(text: str, rule: str = "musique") -> str:
    """Return the text's tokens in lower case and between single spaces, without punctuation or articles."""
    if rule == "multilingual":
        text = _ANY_PUNCTUATION.sub("", unicodedata.normalize("NFKC", text))
        if _NON_LATIN.search(text):  # An "A" here is a letter, as in a vitamin's name, and no article.
            return " ".join(_UNSPACED.sub(r" \g<0> ", text.casefold().translate(_PUNCTUATION)).split())
    return " ".join(_ARTICLES.sub(" ", text.lower().translate(_PUNCTUATION)).split())


def is_non_latin(text: str) -> bool:
    """Whether a third or more of the text's letters are in another script than Latin."""
    return not text.isascii() and 3 * len(_NON_LATIN.findall(text)) >= sum(map(str.isalpha, text)) > 0


def exact_match(prediction: str, answers: Sequence[str], rule: str = "musique") -> float:
    """Return 1 if the normalised prediction equals one of the answers, and else 0."""
    return float(normalize(prediction, rule) in {normalize(answer, rule) for answer in answers})


def token_f1(prediction: str, answers: Sequence[str], rule: str = "musique") -> float:
    """Return the prediction's best token F1 over the answers."""
    require(rule in RULES, f"unknown scoring rule {rule!r}; use one of {', '.join(RULES)}")
    return max((_f1(normalize(prediction, rule), normalize(answer, rule), rule) for answer in answers), default=0.0)


def strict_match(prediction: str, answers: Sequence[str], rule: str = "musique") -> float:
    """Return `exact_match` for training, in which an empty prediction earns nothing. See `strict_f1`."""
    return max(
        (exact_match(prediction, [a], rule) if normalize(a, rule) else _literal(prediction, a) for a in answers),
        default=0.0,
    )


def strict_f1(prediction: str, answers: Sequence[str], rule: str = "musique") -> float:
    """Return `token_f1` for training, in which an empty prediction earns nothing.

    The official rule normalises an answer such as "The The" or "A" to nothing, and then gives full marks to an empty
    prediction. Here such an answer must be written out.
    """
    return max(
        (token_f1(prediction, [a], rule) if normalize(a, rule) else _literal(prediction, a) for a in answers),
        default=0.0,
    )


def disagrees(answer: str, other: str) -> bool:
    """Whether two answers to one question differ by more than their wording: their F1 is at most a half."""
    return answer != other and token_f1(answer, [other]) <= 0.5


def _literal(prediction: str, answer: str) -> float:
    ours, theirs = (text.lower().translate(_PUNCTUATION).split() or text.split() for text in (prediction, answer))
    return float(bool(ours) and ours == theirs)


def _f1(prediction: str, answer: str, rule: str) -> float:
    if rule == "hotpotqa" and prediction != answer and _CLOSED_ANSWERS & {prediction, answer}:
        return 0.0
    if not prediction or not answer:
        return float(rule == "musique" and prediction == answer)
    if prediction == answer:
        return 1.0
    predicted, gold = prediction.split(), answer.split()
    return 2 * (Counter(predicted) & Counter(gold)).total() / (len(predicted) + len(gold))
