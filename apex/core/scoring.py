"""Exact match and token F1, as the official MuSiQue and HotpotQA scripts give them."""

import re
import string
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

from apex.core.errors import require

RULES = ("musique", "hotpotqa")
_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ARTICLES = re.compile(r"\b(a|an|the)\b")
_CLOSED_ANSWERS = {"yes", "no", "noanswer"}


@lru_cache(maxsize=65536)
def normalize(text: str) -> str:
    """Return the text in lower case, without punctuation, articles or extra spaces."""
    return " ".join(_ARTICLES.sub(" ", text.lower().translate(_PUNCTUATION)).split())


def exact_match(prediction: str, answers: Sequence[str]) -> float:
    """Return 1 if the normalised prediction equals one of the answers, and else 0."""
    return float(normalize(prediction) in {normalize(answer) for answer in answers})


def token_f1(prediction: str, answers: Sequence[str], rule: str = "musique") -> float:
    """Return the prediction's best token F1 over the answers."""
    require(rule in RULES, f"unknown scoring rule {rule!r}; use one of {', '.join(RULES)}")
    return max((_f1(normalize(prediction), normalize(answer), rule) for answer in answers), default=0.0)


def strict_match(prediction: str, answers: Sequence[str]) -> float:
    """Return `exact_match` for training, in which an empty prediction earns nothing. See `strict_f1`."""
    return max(
        (exact_match(prediction, [a]) if normalize(a) else _literal(prediction, a) for a in answers), default=0.0
    )


def strict_f1(prediction: str, answers: Sequence[str], rule: str = "musique") -> float:
    """Return `token_f1` for training, in which an empty prediction earns nothing.

    The official rule normalises an answer such as "The The" or "A" to nothing, and then gives full marks to an empty
    prediction. Here such an answer must be written out.
    """
    return max(
        (token_f1(prediction, [a], rule) if normalize(a) else _literal(prediction, a) for a in answers), default=0.0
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
