"""The tags of a transcript: reading the model's actions, writing search results, and making an episode of it all."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from apex.core import Completion, Cost, Episode, Passage, Plan, Prompt, Round, Segment, StepResult, Turn
from apex.core.plan import fill
from apex.core.plan_parsing import parse_plan

STOPS = ("</search>", "</answer>")
_ACTION = re.compile(r"<(search|answer)>((?:(?!<(?:search|answer)>).)*)\Z", re.DOTALL)
_PLAN = re.compile(r"<plan>(.*?)</plan>", re.DOTALL)
_SUB_ANSWER = re.compile(r"<subanswer>(.*?)</subanswer>", re.DOTALL)


def action_of(reply: Completion) -> tuple[str, str]:
    """Return `search` with its query, `answer` with the answer, or two empty texts. An engine cuts off the end tag."""
    found = _ACTION.search(reply.text) if reply.finished else None
    return (found[1], found[2].strip()) if found and found[2].strip() else ("", "")


def information(passages: Sequence[Passage], texts: Sequence[str]) -> Segment:
    """Return a search's result, in the layout on which the published checkpoints were trained."""
    numbered = enumerate(zip(passages, texts, strict=True), 1)
    documents = (f'Doc {number}(Title: "{passage.title}") {text}' for number, (passage, text) in numbered)
    return Segment("\n\n<information>" + "\n".join(documents) + "</information>\n\n", inserted=True)


@dataclass(frozen=True)
class Transcript:
    """One question's transcript so far. Each turn's prompt holds the ids of all before it, as they were sampled."""

    question: str
    prompt: Prompt
    turns: tuple[Turn, ...] = ()
    searches: tuple[Round | None, ...] = ()
    """The search that followed each turn, if one did."""
    cost: Cost = Cost()
    answer: str = ""

    def with_reply(self, reply: Completion) -> "Transcript":
        """Return the transcript with the model's next turn added."""
        kind, content = action_of(reply)
        written = Segment(reply.thought + reply.text + (f"</{kind}>" if kind else ""), reply.turn.ids)
        turns, searches = (*self.turns, reply.turn), (*self.searches, None)
        answer = content if kind == "answer" else ""
        return Transcript(self.question, self.prompt.then(written), turns, searches, self.cost + reply.cost, answer)

    def with_search(self, search: Round, texts: Sequence[str]) -> "Transcript":
        """Return the transcript with the result of its last turn's search. `texts` are the passages', cut to fit."""
        cost = Cost(searches=1, cut_passages=sum(p.text != t for p, t in zip(search.passages, texts, strict=True)))
        prompt = self.prompt.then(information(search.passages, texts))
        return replace(self, prompt=prompt, searches=(*self.searches[:-1], search), cost=self.cost + cost)

    def episode(self, plan_first: bool) -> Episode:
        """Return the episode. It has no plan, and so earns nothing, unless the model gave an answer in its tags."""
        written = [segment.text for segment in self.prompt.reply if not segment.inserted]
        if plan_first:
            plan = parse_plan(found[1], self.question) if (found := _PLAN.search(written[0])) else None
            steps = self._planned_steps(plan, written) if plan else ()
        else:
            searches = enumerate(filter(None, self.searches), 1)
            steps = tuple(StepResult(number, search.query, "", (search,)) for number, search in searches)
            plan = Plan(tuple(step.text for step in steps) or (self.question,))
        text = "".join(segment.text for segment in self.prompt.reply)
        return Episode(self.question, plan if self.answer else None, text, self.turns, steps, self.answer, self.cost)

    def _planned_steps(self, plan: Plan, written: Sequence[str]) -> tuple[StepResult, ...]:
        """Give each step the next sub-answer, and the searches since the one before. The last step gets any others."""
        answers: list[str] = []
        rounds: list[list[Round]] = [[] for _ in plan]
        for text, search in zip(written, self.searches, strict=True):
            answers += map(str.strip, _SUB_ANSWER.findall(text))
            rounds[min(len(answers), len(plan) - 1)] += [search] if search else []
        known = dict(enumerate(answers, 1))
        return tuple(
            StepResult(k, fill(step, {j: a for j, a in known.items() if j < k}), known.get(k, ""), tuple(rounds[k - 1]))
            for k, step in enumerate(plan, 1)
        )
