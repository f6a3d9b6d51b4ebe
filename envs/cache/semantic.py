"""Finding a question that was asked before in other words."""

from collections.abc import Sequence
from itertools import islice
from typing import Any

import numpy as np
from scipy.stats import binom

from apex.core import Encoder, StepResult, token_f1
from apex.core.plan import question_key
from apex.core.protocols import QuestionJudge

_AGREES = 0.5
_CONFIDENCE = 0.9


def is_wrong(served: str, afresh: str) -> bool:
    """Whether a hit's answer disagrees with the one that running the step gives."""
    return served != afresh and token_f1(served, [afresh]) <= _AGREES


class SemanticMatch:
    """The encoder only proposes: born and died are near. The judge decides."""

    def __init__(self, encoder: Encoder, judge: QuestionJudge, nearest: int = 5, threshold: float = 0.8) -> None:
        self._encoder, self._judge, self._nearest, self._threshold = encoder, judge, nearest, threshold

    def __call__(self, questions: Sequence[str], earlier: Sequence[str]) -> tuple[list[list[str]], int]:
        """For each question, those of `earlier` or before it that ask the same, surest first; and the judge's calls."""
        found, calls = self._matches(questions, earlier)
        return [[text for text, _ in own] for own in found], calls

    def calibrate(self, steps: Sequence[StepResult], max_wrong: float) -> dict[str, Any]:
        """The lowest threshold at which, with 90% confidence, at most `max_wrong` of the hits are wrong.

        `steps` were run without a cache. Returns the `threshold`, which is None if there is none, with its `hits` and
        how many of them were `wrong`; for None, those are the counts at the matcher's own threshold.
        """
        firsts = {question_key(step.text): step for step in reversed(steps)}  # A repeat is an exact hit.
        distinct = {step.text: step for step in reversed(firsts.values())}
        hits = []
        for step, found in zip(distinct.values(), self._matches(list(distinct), ())[0], strict=True):
            kept = ((distinct[text], p) for text, p in found if distinct[text].answer and distinct[text].passages)
            hits += [(p, is_wrong(source.answer, step.answer)) for source, p in islice(kept, 1)]
        for threshold in sorted({p for p, _ in hits}):
            served = [wrong for p, wrong in hits if p >= threshold]
            if binom.cdf(sum(served), len(served), max_wrong) <= 1 - _CONFIDENCE:
                return {"threshold": threshold, "hits": len(served), "wrong": sum(served)}
        return {"threshold": None, "hits": len(hits), "wrong": sum(wrong for _, wrong in hits)}

    def _matches(self, questions: Sequence[str], earlier: Sequence[str]) -> tuple[list[list[tuple[str, float]]], int]:
        if not questions:
            return [], 0
        texts = [*earlier, *questions]
        vectors, pairs = self._encoder.embed(texts), []
        for at in range(len(earlier), len(texts)):
            nearest = np.argsort(-(vectors[:at] @ vectors[at]), kind="stable")[: self._nearest]
            pairs += [(at, int(other)) for other in nearest]
        verdicts = self._judge.same([(texts[other], texts[at]) for at, other in pairs])
        matches: list[list[tuple[str, float]]] = [[] for _ in questions]
        for (at, other), (probability, _) in sorted(zip(pairs, verdicts, strict=True), key=lambda pair: -pair[1][0]):
            if probability >= self._threshold:
                matches[at - len(earlier)].append((texts[other], probability))
        return matches, len(pairs)
