"""`cache=semantic`: finding a sub-question that was asked before in other words."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import PositiveInt
from scipy.stats import binom

from apex.core import Encoder, StepResult
from apex.core.errors import require
from apex.core.hashing import digest
from apex.core.plan import question_key
from apex.core.protocols import QuestionJudge
from apex.core.scoring import disagrees
from apex.io.storage import model_folder, read_versioned, write_json
from apex.methods.deft.decider import FILE, Decider, Probability
from apex.runs.stages import RunResources, folder_hashes

log = logging.getLogger(__name__)
FORMAT = 1
_CALIBRATION = "cache_calibration.json"
_CONFIDENCE = 0.9


@dataclass(frozen=True)
class SemanticCache:
    """The `cache.semantic` section. It serves a semantic hit only at a threshold that val has shown to be safe."""

    encoder: Encoder
    decider: str | None
    """A run that has a decision model, or that model's folder. None stands for this run's."""
    nearest: PositiveInt
    threshold: Probability
    max_wrong: Probability | None
    _loaded: dict[Path, Decider] = field(default_factory=dict, init=False, repr=False, compare=False)

    def check(self, resources: RunResources) -> None:
        """Refuse a run that neither has a decision model nor trains one."""
        folder, trains = self._judge(resources), not self.decider and "decider" in resources.models.trained_with
        require(
            trains or (folder / FILE).is_file(),
            f"cache=semantic needs a decision model, and {folder} is none; train with decider=t5, give "
            "cache.semantic.decider=RUN, or use cache=exact",
        )

    def calibrate(self, resources: RunResources, scope: str, run_val: Callable[[], Sequence[StepResult]]) -> None:
        """Choose the threshold on the steps that `run_val` gives, and store it with the run."""
        if self.max_wrong is not None and not self._stored(resources, scope):
            found = self._match(resources, self.threshold).calibrate(run_val(), self.max_wrong)
            stored = {"format": FORMAT, "key": self._key(resources, scope), "calibration": found}
            write_json(resources.models.folder.path / _CALIBRATION, stored)

    def matcher(self, resources: RunResources, scope: str) -> tuple["SemanticMatch | None", dict[str, Any]]:
        """Return the matcher, or None if no threshold is known to be safe, and the calibration for the results."""
        if self.max_wrong is None:
            return self._match(resources, self.threshold), {}
        found = self._stored(resources, scope) or {"threshold": None, "hits": 0, "wrong": 0}
        if found["threshold"] is None:
            log.info("cache: no threshold is shown on val to make semantic hits safe, so only exact ones are served")
            return None, {"calibration": found}
        return self._match(resources, found["threshold"]), {"calibration": found}

    def _judge(self, resources: RunResources) -> Path:
        return model_folder(self.decider, "decider") if self.decider else resources.models.folder.model("decider")

    def _match(self, resources: RunResources, threshold: float) -> "SemanticMatch":
        if (folder := self._judge(resources)) not in self._loaded:
            self._loaded[folder] = Decider.load(resources.scoring_engine(folder), folder)
        return SemanticMatch(self.encoder, self._loaded[folder], self.nearest, threshold)

    def _stored(self, resources: RunResources, scope: str) -> dict[str, Any] | None:
        path = resources.models.folder.path / _CALIBRATION
        stored = read_versioned(path, FORMAT) if path.is_file() else None
        return stored["calibration"] if stored and stored["key"] == self._key(resources, scope) else None

    def _key(self, resources: RunResources, scope: str) -> str:
        """Hash what a calibration holds for: the scope, the judge, the encoder and the thresholds."""
        settings = [getattr(self.encoder, "name", ""), self.nearest, self.threshold, self.max_wrong]
        return digest([scope, folder_hashes(self._judge(resources)), settings])


class SemanticMatch:
    """A finder of earlier questions that ask the same.

    The encoder only proposes, since "born" and "died" are near each other, and the judge decides.
    """

    def __init__(self, encoder: Encoder, judge: QuestionJudge, nearest: int = 5, threshold: float = 0.8) -> None:
        self._encoder, self._judge, self._nearest, self._threshold = encoder, judge, nearest, threshold

    def __call__(self, questions: Sequence[str], earlier: Sequence[str]) -> tuple[list[list[str]], int]:
        """Return each question's matches, surest first, and how many pairs were judged.

        A question may match any of `earlier`, and any before it in `questions`.
        """
        found, calls = self._matches(questions, earlier)
        return [[text for text, _ in own] for own in found], calls

    def calibrate(self, steps: Sequence[StepResult], max_wrong: float) -> dict[str, Any]:
        """Find the lowest threshold at which, with 90% confidence, at most `max_wrong` of the hits are wrong.

        `steps` were run without a cache. The result has the `threshold`, which is None if there is none, with its
        `hits` and how many of them were `wrong`. For None, those are the counts at the matcher's own threshold.
        """
        firsts = {question_key(step.text): step for step in reversed(steps)}  # A repeat is an exact hit.
        distinct = {step.text: step for step in reversed(firsts.values())}
        hits = []
        for step, found in zip(distinct.values(), self._matches(list(distinct), ())[0], strict=True):
            kept = ((distinct[text], p) for text, p in found if distinct[text].answer and distinct[text].passages)
            hits += [(p, disagrees(source.answer, step.answer)) for source, p in islice(kept, 1)]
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
