"""PRO-Step's process reward model (PRM): it writes a critique of a step, and then judges its logic and its grounding.

A step is given as the `State` just after it. Of a finished state, the final answer is judged.
"""

import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from apex.agents.choosing import NO, YES
from apex.agents.prompts import check_template, render_facts, render_passages
from apex.core import Completion, Cost, Engine, Episode, InputError, Passage, Sampling, State, Vocabulary
from apex.core.errors import require
from apex.core.evidence import mentions
from apex.io.storage import read_versioned, write_json

FORMAT = 1
FILE = "prm.json"
_ENDING = re.compile(rf"\bvalid\W+({YES}|{NO})\W+grounded\W+({YES}|{NO})\W*\Z", re.IGNORECASE)


@dataclass(frozen=True)
class Verdict:
    """A critique of one step, with the two judgements that end it."""

    critique: str
    valid: bool
    """Whether the step is one that the question needs now."""
    grounded: bool
    """Whether its answer follows from what was retrieved."""

    @property
    def good(self) -> bool:
        """Whether the step is both valid and grounded."""
        return self.valid and self.grounded

    def render(self) -> str:
        """Return the verdict as the PRM writes it."""
        return f"{self.critique} Valid: {YES if self.valid else NO}. Grounded: {YES if self.grounded else NO}.".strip()

    @classmethod
    def read(cls, reply: Completion) -> "Verdict | None":
        """Parse a reply, or return None. Only a finished reply's end counts, so no quote passes for a verdict."""
        if not reply.finished or not (found := _ENDING.search(reply.text)):
            return None
        critique = " ".join(reply.text[: found.start()].split())
        return cls(critique, found[1].lower() == YES, found[2].lower() == YES)


@dataclass(frozen=True)
class PrmPrompts:
    """The PRM's prompts, and the limits on what it reads and writes."""

    step: str
    """The prompt for a step: `{question}`, the earlier `{facts}`, and the `{step}`, `{passages}` and `{answer}`."""
    final: str
    """The prompt for the final `{answer}`, with the `{question}` and the `{facts}`."""
    passages: int = 1
    """How many of a step's passages are shown. Those that hold its answer come first."""
    max_passage_tokens: int = 256
    max_new_tokens: int = 64

    def __post_init__(self) -> None:
        check_template("step", self.step, {"question", "facts", "step", "passages", "answer"})
        check_template("final", self.final, {"question", "facts", "answer"})
        for key in ("passages", "max_passage_tokens", "max_new_tokens"):
            require(getattr(self, key) > 0, f"{key} must be above 0")

    def render(self, states: Sequence[State], vocabulary: Vocabulary) -> list[tuple[str, int]]:
        """Return each state's prompt, with how many of its passages were cut to fit."""
        queries = ["" if state.done else f"{state.steps[-1].text} {state.steps[-1].answer}" for state in states]
        shown = render_passages(list(map(self.shown, states)), vocabulary, self.max_passage_tokens, queries)
        return [(self._prompt(s, "\n".join(texts)), cuts) for s, (texts, cuts) in zip(states, shown, strict=True)]

    def shown(self, state: State) -> list[Passage]:
        """Return the passages that the PRM sees of a state's last step."""
        if state.done:
            return []
        step = state.steps[-1]
        return sorted(step.passages, key=lambda passage: not mentions(passage, step.answer))[: self.passages]

    def _prompt(self, state: State, passages: str) -> str:
        if state.done:
            return self.final.format(question=state.question, facts=render_facts(state.facts), answer=state.answer)
        step, facts = state.steps[-1], render_facts(State(state.question, state.steps[:-1]).facts)
        fields = {"step": step.text, "passages": passages, "answer": step.answer}
        return self.step.format(question=state.question, facts=facts, **fields)


def states_of(episode: Episode) -> list[State]:
    """Return an episode's states after each step, and at the end."""
    after = [State(episode.question, episode.steps[:done]) for done in range(1, len(episode.steps) + 1)]
    return [*after, State(episode.question, episode.steps, episode.answer)]


class ProcessRewardModel:
    """A model that judges steps. It is handed states, which hold no gold label."""

    def __init__(self, engine: Engine, prompts: PrmPrompts) -> None:
        self._engine, self._prompts = engine, prompts

    @classmethod
    def load(cls, engine: Engine, folder: Path) -> "ProcessRewardModel":
        """Make the PRM with the prompts in its model's folder, so that any run can use it."""
        return cls(engine, stored_prompts(folder))

    def save(self, folder: Path) -> None:
        """Write the prompts into the model's folder."""
        write_json(folder / FILE, {"format": FORMAT, "prompts": asdict(self._prompts)})

    def review(self, states: Sequence[State]) -> list[tuple[Verdict, Cost]]:
        """Return a verdict on each state, with its cost. A reply that ends in no verdict rejects the step."""
        shown = self._prompts.render(states, self._engine)
        distinct = list(dict.fromkeys(prompt for prompt, _ in shown))
        groups = self._engine.generate(distinct, Sampling(self._prompts.max_new_tokens), "prm") if distinct else []
        found = dict(zip(distinct, groups, strict=True))
        replies = [found[prompt][0] for prompt, _ in shown]
        return [
            (Verdict.read(reply) or Verdict(reply.text, False, False), reply.cost + Cost(cut_passages=cuts))
            for reply, (_, cuts) in zip(replies, shown, strict=True)
        ]

    def good_steps(self, episodes: Sequence[Episode]) -> list[tuple[list[bool], Cost]]:
        """Return, for each episode, whether each step and the final answer is good, and what judging cost."""
        cases = list(map(states_of, episodes))
        reviews = iter(self.review([state for own in cases for state in own]))
        judged = [[next(reviews) for _ in own] for own in cases]
        return [([v.good for v, _ in own], sum((cost for _, cost in own), Cost())) for own in judged]


def stored_prompts(folder: Path) -> PrmPrompts:
    """Read the prompts from a PRM's folder."""
    stored = read_versioned(folder / FILE, FORMAT)
    try:
        return PrmPrompts(**stored["prompts"])
    except (KeyError, TypeError) as error:
        raise InputError(f"{folder / FILE}: is damaged; restore it from a copy") from error
