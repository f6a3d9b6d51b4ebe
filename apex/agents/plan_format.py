"""Renders a plan as text for a model, and parses a model's text as a plan."""

from dataclasses import dataclass

from apex.core import Plan, Vocabulary
from apex.core.plan import REFERENCE, references


@dataclass(frozen=True)
class PlanFormat:
    """The text form of a plan: its steps with a separator between them."""

    separator: str
    max_steps: int

    @classmethod
    def for_vocabulary(cls, vocabulary: Vocabulary, max_steps: int) -> "PlanFormat":
        """Return the format with a step per line or, for a tokenizer with no newline such as T5's, with bars."""
        return cls("\n" if vocabulary.can_write("a\nb") else " | ", max_steps)

    def render(self, plan: Plan) -> str:
        """Return the plan as text. A separator inside a step becomes a space."""
        mark = self.separator.strip(" ")
        return self.separator.join(" ".join(step.replace(mark, " ").split()) for step in plan.steps)

    def parse(self, text: str, question: str) -> Plan | None:
        """Return the plan in a model's text, or None if it is invalid.

        It is invalid with an empty step, too many steps, or a `#k` that is neither an earlier step nor in the question.
        """
        plan = Plan(tuple(step.strip() for step in text.strip().split(self.separator.strip(" "))))
        worded = all(any(map(str.isalnum, REFERENCE.sub("", step))) for step in plan.steps)
        valid = worded and len(plan) <= self.max_steps and set(plan.loose_references) <= set(references(question))
        return plan if valid else None
