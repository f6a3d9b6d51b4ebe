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
    return " ".join(_ARTICLES.sub(" ", text.lower().translate(_PUNCTUATION)).split())


def exact_match(prediction: str, answers: Sequence[str]) -> float:
    return float(normalize(prediction) in {normalize(answer) for answer in answers})


def token_f1(prediction: str, answers: Sequence[str], rule: str = "musique") -> float:
    """The best F1 over the aliases."""
    require(rule in RULES, f"unknown scoring rule {rule!r}; use one of {', '.join(RULES)}")
    return max((_f1(normalize(prediction), normalize(answer), rule) for answer in answers), default=0.0)


def _f1(prediction: str, answer: str, rule: str) -> float:
    if rule == "hotpotqa" and prediction != answer and _CLOSED_ANSWERS & {prediction, answer}:
        return 0.0
    if not prediction or not answer:
        return float(rule == "musique" and prediction == answer)
    if prediction == answer:
        return 1.0
    predicted, gold = prediction.split(), answer.split()
    return 2 * (Counter(predicted) & Counter(gold)).total() / (len(predicted) + len(gold))
