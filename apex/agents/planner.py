"""The planner writes a whole plan from the question alone."""

from collections.abc import Sequence
from dataclasses import dataclass

from apex.agents.plan_format import PlanFormat, PlanParser
from apex.agents.prompts import check_template
from apex.core import Chat, Engine, Episode, Prompt, Sampling
from apex.core.errors import require


@dataclass(frozen=True)
class PlannerSettings:
    """The planner's prompt, and the limits on what it writes."""

    prompt: str
    """A template that holds `{question}`."""
    max_new_tokens: int = 96
    max_steps: int = 6
    chat: Chat = Chat()

    def __post_init__(self) -> None:
        check_template("prompt", self.prompt, {"question"})
        require(self.max_new_tokens > 0 and self.max_steps > 0, "max_new_tokens and max_steps must be above 0")

    def render(self, question: str) -> Prompt:
        """Return the prompt for a question."""
        return Prompt(self.prompt.format(question=question), self.chat)


class Planner:
    """A model that writes a whole plan for each question, and leaves running it to the caller."""

    runs_its_plans = False

    def __init__(self, engine: Engine, settings: PlannerSettings, parser: PlanParser | None = None) -> None:
        self._engine, self._settings = engine, settings
        self.max_new_tokens = settings.max_new_tokens
        self.format = PlanFormat.for_vocabulary(engine, settings.max_steps, parser)

    def prompt(self, question: str) -> str:
        """Return the prompt for a question."""
        return self._settings.render(question)

    def plan(
        self, questions: Sequence[str], samples: int = 1, temperature: float = 0.0, seed: int = 0
    ) -> list[Episode]:
        """Return `samples` episodes per question, in order, not yet executed. A reply that was cut off is no plan."""
        return self.write(list(map(self.prompt, questions)), questions, samples, temperature, seed)

    def write(
        self,
        prompts: Sequence[str],
        questions: Sequence[str],
        samples: int = 1,
        temperature: float = 0.0,
        seed: int = 0,
    ) -> list[Episode]:
        """Sample plans as `plan` does, from prompts that are already rendered."""
        sampling = Sampling(self._settings.max_new_tokens, temperature, samples, seed, stop=self._settings.chat.stop)
        groups = self._engine.generate(prompts, sampling, "planner")
        return [
            Episode(
                question,
                self.format.parse(reply.text, question) if reply.finished else None,
                reply.thought + reply.text,
                turns=(reply.turn,),
                cost=reply.cost,
            )
            for question, group in zip(questions, groups, strict=True)
            for reply in group
        ]
