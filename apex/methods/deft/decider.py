"""DeFT-RAG's decision model: four yes-or-no judgements, one forward pass each, as calibrated probabilities."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field
from scipy.special import expit

from apex.agents.choosing import log_odds
from apex.agents.prompts import check_template, render_facts, render_passages
from apex.core import Cost, Fact, InputError, Passage, ScoringEngine, Vocabulary
from apex.core.errors import require
from apex.io.storage import read_versioned, write_json

FORMAT = 1
FILE = "decider.json"
Probability = Annotated[float, Field(ge=0, le=1)]
Decision = Literal["relevant", "suffices", "enough", "same"]
Calibration = Mapping[Decision, tuple[float, float]]
"""For each decision, a scale and an offset for the model's log-odds."""
Verdicts = list[tuple[float, Cost]]
"""For each case, the probability of yes and what finding it cost."""


@dataclass(frozen=True)
class DeciderPrompts:
    """The prompt for each of the four decisions, which asks the question given below."""

    relevant: str
    """Whether one of `{passages}` bears on `{question}`."""
    suffices: str
    """Whether `{passages}` answer `{question}` at once."""
    enough: str
    """Whether `{facts}` answer `{question}`."""
    same: str
    """Whether `{first}` and `{second}` ask the same."""
    max_passage_tokens: int

    def __post_init__(self) -> None:
        check_template("relevant", self.relevant, {"question", "passages"})
        check_template("suffices", self.suffices, {"question", "passages"})
        check_template("enough", self.enough, {"question", "facts"})
        check_template("same", self.same, {"first", "second"})
        require(self.max_passage_tokens > 0, "max_passage_tokens must be above 0")

    def on_passages(
        self, decision: Decision, cases: Sequence[tuple[str, Sequence[Passage]]], vocabulary: Vocabulary
    ) -> list[tuple[str, int]]:
        """Return each case's prompt, with how many of its passages were cut to fit."""
        questions = [question for question, _ in cases]
        shown = render_passages([passages for _, passages in cases], vocabulary, self.max_passage_tokens, questions)
        return [
            (getattr(self, decision).format(question=question, passages="\n".join(texts)), cuts)
            for (question, _), (texts, cuts) in zip(cases, shown, strict=True)
        ]

    def on_facts(self, cases: Sequence[tuple[str, Sequence[Fact]]]) -> list[str]:
        """Return the `enough` prompt for each question with its facts."""
        return [self.enough.format(question=question, facts=render_facts(facts)) for question, facts in cases]

    def on_pairs(self, pairs: Sequence[tuple[str, str]]) -> list[str]:
        """Return the `same` prompt for each pair of questions."""
        return [self.same.format(first=first, second=second) for first, second in pairs]


class Decider:
    """A model that answers the four decisions with calibrated probabilities."""

    def __init__(self, engine: ScoringEngine, prompts: DeciderPrompts, calibration: Calibration) -> None:
        self._engine, self._prompts, self._calibration = engine, prompts, calibration

    @classmethod
    def load(cls, engine: ScoringEngine, folder: Path) -> "Decider":
        """Make the decider with the prompts and calibration in its model's folder, so that any run can use it."""
        stored = read_versioned(path := folder / FILE, FORMAT)
        try:
            calibration = {name: (scale, offset) for name, (scale, offset) in stored["calibration"].items()}
            return cls(engine, DeciderPrompts(**stored["prompts"]), calibration)
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"{path}: is damaged; restore it from a copy") from error

    def save(self, folder: Path) -> None:
        """Write the prompts and the calibration into the model's folder."""
        stored = {"format": FORMAT, "prompts": asdict(self._prompts), "calibration": self._calibration}
        write_json(folder / FILE, stored)

    def relevant(self, cases: Sequence[tuple[str, Passage]]) -> Verdicts:
        """Judge whether each passage bears on its question."""
        return self._on_passages("relevant", [(question, [passage]) for question, passage in cases])

    def suffices(self, cases: Sequence[tuple[str, Sequence[Passage]]]) -> Verdicts:
        """Judge whether each question's passages answer it at once."""
        return self._on_passages("suffices", cases)

    def enough(self, cases: Sequence[tuple[str, Sequence[Fact]]]) -> Verdicts:
        """Judge whether each question's facts answer it."""
        return self.decide("enough", self._prompts.on_facts(cases))

    def same(self, pairs: Sequence[tuple[str, str]]) -> Verdicts:
        """Judge whether the two questions of each pair ask the same."""
        return self.decide("same", self._prompts.on_pairs(pairs))

    def decide(self, decision: Decision, prompts: Sequence[str]) -> Verdicts:
        """Judge prompts that are already rendered, with this decision's calibration."""
        scale, offset = self._calibration.get(decision, (1.0, 0.0))
        return [(float(expit(scale * odds + offset)), cost) for odds, cost in log_odds(self._engine, prompts)]

    def _on_passages(self, decision: Decision, cases: Sequence[tuple[str, Sequence[Passage]]]) -> Verdicts:
        shown = self._prompts.on_passages(decision, cases, self._engine)
        judged = zip(self.decide(decision, [prompt for prompt, _ in shown]), shown, strict=True)
        return [(probability, cost + Cost(cut_passages=cuts)) for (probability, cost), (_, cuts) in judged]
