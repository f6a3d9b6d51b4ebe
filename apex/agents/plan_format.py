"""Renders a plan as text for a model, and parses a model's text as a plan."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from apex.core import Plan, Vocabulary
from apex.core.errors import require
from apex.core.plan_parsing import parse_plan, valid_plan

PlanParser = Callable[[str], Iterable[str] | None]
"""Takes a reply without its thought, and returns its steps, or None if it has none."""


@dataclass(frozen=True)
class PlanFormat:
    """The text form of a plan: its steps with a separator between them."""

    separator: str
    max_steps: int
    parser: PlanParser | None = None
    """A user's parser, in place of the built-in one."""

    @classmethod
    def for_vocabulary(cls, vocabulary: Vocabulary, max_steps: int, parser: PlanParser | None = None) -> "PlanFormat":
        """Return the format with a step per line or, for a tokenizer with no newline such as T5's, with bars."""
        return cls("\n" if vocabulary.can_write("a\nb") else " | ", max_steps, parser)

    def render(self, plan: Plan) -> str:
        """Return the plan as text. A separator inside a step becomes a space."""
        mark = self.separator.strip(" ")
        return self.separator.join(" ".join(step.replace(mark, " ").split()) for step in plan.steps)

    def parse(self, text: str, question: str) -> Plan | None:
        """Return the plan in a model's text, or None if it is invalid.

        It is invalid with an empty step, too many steps, or a `#k` that is neither an earlier step nor in the question.
        """
        if self.parser:
            steps = self.parser(text)
            require(not isinstance(steps, str), "planner.parser must return a list of steps, or None")
            plan = valid_plan(list(steps or ()), question)
        else:
            in_lines = self.separator == "\n" or "\n" in text
            plan = parse_plan(text, question) if in_lines else valid_plan(text.split("|"), question)
        return plan if plan and len(plan) <= self.max_steps else None
