"""Finding a question that was asked before in other words."""

from collections.abc import Sequence

import numpy as np

from apex.core import Encoder
from apex.core.protocols import QuestionJudge


class SemanticMatch:
    """The encoder only proposes: born and died are near. The judge decides."""

    def __init__(self, encoder: Encoder, judge: QuestionJudge, nearest: int = 5, threshold: float = 0.8) -> None:
        self._encoder, self._judge, self._nearest, self._threshold = encoder, judge, nearest, threshold

    def __call__(self, questions: Sequence[str], earlier: Sequence[str]) -> tuple[list[list[str]], int]:
        """For each question, those of `earlier` or before it that ask the same, surest first; and the judge's calls."""
        texts = [*earlier, *questions]
        vectors, pairs = self._encoder.embed(texts), []
        for at in range(len(earlier), len(texts)):
            nearest = np.argsort(-(vectors[:at] @ vectors[at]), kind="stable")[: self._nearest]
            pairs += [(at, int(other)) for other in nearest]
        verdicts = self._judge.same([(texts[other], texts[at]) for at, other in pairs])
        matches: list[list[str]] = [[] for _ in questions]
        for (at, other), (probability, _) in sorted(zip(pairs, verdicts, strict=True), key=lambda pair: -pair[1][0]):
            if probability >= self._threshold:
                matches[at - len(earlier)].append(texts[other])
        return matches, len(pairs)
