"""Matching steps by their meaning.

Cosines cannot do this alone: "born" is nearer to "died" than to "birthplace". So they only pair the steps and turn away
those on another topic, and an inference model says whether a pair's two questions contradict each other.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, cached_property

import numpy as np
from numpy.typing import NDArray

from apex.core import Contradictions, Encoder, Plan
from apex.core.errors import require
from rewards.matching import Match, Matcher, Matching, Pair, assign
from rewards.wording import (
    FAULT_FACTOR,
    asks_agree,
    asks_no_more,
    faces_same_way,
    masked,
    masked_alike,
    names_agree,
    overlap,
    replaces_a_word,
)

Vector = NDArray[np.float64]
_EMPTY_QUESTIONS = ("X", "What is X?", "Who is X?")
_OVERLAP_WEIGHT, _USUAL_OVERLAP = 8.0, 0.45
"""The log-odds of a contradiction rise by this weight times the overlap of words beyond the usual one."""
_HOPELESS = 0.02
"""A pair that is no more alike than this is not worth the inference model's time."""


class MeaningMatcher(Matcher):
    """A matcher under which steps are alike if they ask the same thing, of the same names and earlier steps."""

    def __init__(self, encoder: Encoder, judge: Contradictions, off_topic: float = 0.05, on_topic: float = 0.3) -> None:
        """A pair's cosine counts for nothing at `off_topic` or below, and in full from `on_topic`."""
        require(off_topic < on_topic, "off_topic must be below on_topic")
        super().__init__(encoder)
        self._judge, self._off, self._on = judge, off_topic, on_topic

    def _match(self, pairs: list[Pair]) -> list[Matching]:
        topics = self._topics([text for p in pairs for text in (*p.plan.steps, *p.gold.steps, p.question)])
        cosine = cache(lambda a, b: float(topics[a] @ topics[b]))
        rough = [self._pair(pair, cosine) for pair in pairs]
        texts = [{m: masked_alike(r.plan.steps[m.step], r.gold.steps[m.gold_step]) for m in r.matches} for r in rough]
        doubtful = [(a, b) for row in texts for m, (a, b) in row.items() if a != b and m.similarity > _HOPELESS]
        both_ways = [*doubtful, *((b, a) for a, b in doubtful)]
        odds = dict(zip(both_ways, self._judge.contradictions(both_ways), strict=True))

        def judged(match: Match, a: str, b: str) -> Match:
            # A real contradiction shows in both orders, and the model's slips mostly in one.
            clash = (odds[a, b] * odds[b, a]) ** 0.5 if match.similarity > _HOPELESS and a != b else 0
            return replace(match, similarity=match.similarity * (1 - _unbiased(clash, a, b)))

        return [replace(r, matches=tuple(judged(m, *row[m]) for m in row)) for r, row in zip(rough, texts, strict=True)]

    def _pair(self, pair: Pair, cosine: Callable[[str, str], float]) -> Matching:
        """Pair and score the steps as far as is possible without the inference model."""
        plan, gold, question = pair
        cosines = [[1 if masked(a) == masked(b) else cosine(a, b) for b in gold.steps] for a in plan.steps]
        names = [[names_agree(a, b, question) for b in gold.steps] for a in plan.steps]
        alike = np.add(cosines, names) + 0.1 * np.equal.outer(plan.depths, gold.depths)
        # Steps that read alike are told apart by what they rest on.
        linked = np.array(_links(plan, gold, assign(alike)))
        matches = assign(alike + 0.3 * linked)
        links = _links(plan, gold, matches)

        def scored(i: int, j: int) -> Match:
            step, wanted = plan.steps[i], gold.steps[j]
            similarity = _unit((cosines[i][j] - self._off) / (self._on - self._off)) * names[i][j]
            similarity *= 1 if links[i][j] else FAULT_FACTOR
            fit = asks_agree(step, wanted) * asks_no_more(step, wanted) * faces_same_way(step, wanted)
            return Match(i, j, similarity * (fit * _narrowness(cosine(step, question), cosine(wanted, question))))

        return Matching(plan, gold, tuple(scored(match.step, match.gold_step) for match in matches))

    def _topics(self, texts: Sequence[str]) -> dict[str, Vector]:
        """Return unit embeddings without names or what all questions have in common. An empty question's is 0."""
        distinct = list(dict.fromkeys(texts))
        vectors = self._encoder.embed(list(map(masked, distinct))).astype(np.float64)
        content = [vector - self._common @ (vector @ self._common) for vector in vectors]
        return {text: v / max(float(np.linalg.norm(v)), 0.1) for text, v in zip(distinct, content, strict=True)}

    @cached_property
    def _common(self) -> Vector:
        return np.linalg.qr(self._encoder.embed(_EMPTY_QUESTIONS).astype(np.float64).T)[0]


def _unbiased(clash: float, step: str, gold: str) -> float:
    """Correct the chance of a contradiction for the share of their words that two steps have in common.

    Inference models take shared words for agreement (arXiv 1902.01007). Uncorrected, the gold step with one word wrong
    would beat the right step in other words. Shared words do not count against a step that replaces none.
    """
    shared = min(overlap(step, gold), 1 if replaces_a_word(step, gold) else _USUAL_OVERLAP)
    raised = clash * math.exp(_OVERLAP_WEIGHT * (shared - _USUAL_OVERLAP))
    return raised / (raised + 1 - clash)


def _unit(value: float) -> float:
    return min(max(value, 0.0), 1.0)


def _narrowness(step: float, gold: float) -> float:
    """Return 1 for a step no nearer to the question than its gold step, down to 0 for a copy. Both are cosines."""
    return 1 - _unit((step - gold) / max(1 - gold, 0.05)) ** 3


def _links(plan: Plan, gold: Plan, matches: Sequence[Match]) -> list[list[bool]]:
    """Return, for each step and gold step, whether under `matches` the two use the answers of the same steps."""
    partner, wanted = {match.step: match.gold_step for match in matches}, list(map(set, gold.parents))
    return [[ours == theirs for theirs in wanted] for ours in (set(map(partner.get, p)) for p in plan.parents)]
