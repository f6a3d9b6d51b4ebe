"""The planner writes a whole plan from the question alone."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from apex.agents.plan_format import PlanFormat, PlanParser
from apex.agents.prompts import check_template
from apex.core import Chat, Completion, Engine, Episode, Prompt, Sampling, Segment, Turn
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
        groups = self._generate(prompts, samples, temperature, seed)
        return [self._episode(question, r) for question, group in zip(questions, groups, strict=True) for r in group]

    def extend(self, episodes: Sequence[Episode], samples: int, temperature: float, seed: int) -> list[Episode]:
        """Return `samples` longer plans for each of its own episodes: where that one stopped, a new line is begun.

        Each is one turn from the question's prompt, as if it had been sampled whole. It needs a causal model.
        """
        prompts = [
            self._settings.render(e.question).then(Segment(e.text, e.turns[0].ids), Segment("\n")) for e in episodes
        ]
        return [
            self._episode(episode.question, self._joined(episode, reply))
            for episode, group in zip(episodes, self._generate(prompts, samples, temperature, seed), strict=True)
            for reply in group
        ]

    def _generate(self, prompts: Sequence[str], samples: int, temperature: float, seed: int) -> list[list[Completion]]:
        sampling = Sampling(self._settings.max_new_tokens, temperature, samples, seed, stop=self._settings.chat.stop)
        return self._engine.generate(prompts, sampling, "planner")

    def _episode(self, question: str, reply: Completion) -> Episode:
        plan = self.format.parse(reply.text, question) if reply.finished else None
        return Episode(question, plan, reply.thought + reply.text, turns=(reply.turn,), cost=reply.cost)

    def _joined(self, episode: Episode, rest: Completion) -> Completion:
        first = episode.turns[0]
        ids = (*rest.turn.prompt_ids[len(first.prompt_ids) :], *rest.turn.ids)
        # The line break was not sampled. It gets the chance that the model had of not stopping there.
        going_on = math.log(max(-math.expm1(first.logprobs[-1]), 1e-6))
        forced = len(ids) - len(rest.turn.ids) - len(first.ids)
        logprobs = (*first.logprobs[:-1], going_on, *[0.0] * forced, *rest.turn.logprobs)
        return replace(
            rest,
            text=f"{episode.text}\n{rest.text}",
            turn=Turn(first.role, first.prompt_ids, ids, logprobs),
            finished=rest.finished and len(ids) <= self.max_new_tokens,
        )
