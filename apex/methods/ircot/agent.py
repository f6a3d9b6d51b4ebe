"""`method=ircot`: the planner's model reasons a sentence at a time, over all the passages found so far."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from pydantic import PositiveInt

from apex.agents import MethodContext
from apex.agents.prompts import check_template, render_passages
from apex.core import Chat, Cost, Engine, Episode, Hit, Plan, Prompt, Round, Sampling, Segment, StepResult

_CONCLUSION = "So the answer is:"
_ANSWER = re.compile(r"\banswer is\b:?(.*)", re.IGNORECASE)
_SENTENCE_END = re.compile(r"(?<!\b[A-Z]\.)(?<!\b[A-Z][rt]\.)(?<=[.!?]) +(?=[A-Z])")
"""A full stop after an initial, or after a title such as Dr. or St., ends no sentence."""


@dataclass(frozen=True)
class Ircot:
    """A `Method` that interleaves retrieval with a chain of thought. An episode has a step for each search."""

    prompt: str
    """A template that holds `{passages}` and `{question}`."""
    chat: Chat
    passages: PositiveInt = 3
    """The number of passages that each search brings."""
    max_passages: PositiveInt = 15
    max_passage_tokens: PositiveInt = 256
    max_steps: PositiveInt = 5
    """The most sentences before the model is made to conclude."""
    max_new_tokens: PositiveInt = 64

    needs_gold_plans = False
    uses_executor = False

    def __post_init__(self) -> None:
        check_template("prompt", self.prompt, {"passages", "question"})

    def answer(self, questions: Sequence[str], context: MethodContext) -> list[Episode]:
        episodes, engine = [Episode(question, None) for question in questions], context.engine()
        queries, concluding = dict(enumerate(questions)), list[int]()
        while queries:
            for i, hits in zip(queries, context.retriever().search(list(queries.values()), self.passages), strict=True):
                episodes[i] = self._searched(episodes[i], queries[i], hits)
            going, queries = list(queries), {}
            for i, (episode, sentence) in zip(going, self._reason([episodes[i] for i in going], engine), strict=True):
                episodes[i] = replace(episode, text=f"{episode.text} {sentence}".strip())
                if found := _ANSWER.search(sentence):
                    episodes[i] = replace(episodes[i], answer=_bare(found[1]))
                elif sentence and sentence not in episode.text and len(episode.steps) <= self.max_steps:
                    queries[i] = sentence
                else:
                    concluding.append(i)
        forced = [replace(episodes[i], text=f"{episodes[i].text} {_CONCLUSION}".strip()) for i in concluding]
        for i, (episode, sentence) in zip(concluding, self._reason(forced, engine), strict=True):
            episodes[i] = replace(episode, answer=_bare(_ANSWER.split(sentence)[-2:][0]))
        return [replace(episode, plan=Plan(tuple(step.text for step in episode.steps))) for episode in episodes]

    def _searched(self, episode: Episode, query: str, hits: Sequence[Hit]) -> Episode:
        seen = {passage.id for passage in episode.passages}
        fresh = tuple(hit.passage for hit in hits if hit.passage.id not in seen)[: self.max_passages - len(seen)]
        step = StepResult(len(episode.steps) + 1, query, "", (Round(query, fresh),))
        return replace(episode, steps=(*episode.steps, step), cost=episode.cost + Cost(searches=1))

    def _reason(self, episodes: Sequence[Episode], engine: Engine) -> list[tuple[Episode, str]]:
        """Return each episode with the call's cost added, and the next sentence of its reasoning."""
        queries = [f"{episode.question} {episode.text}" for episode in episodes]
        shown = render_passages([episode.passages for episode in episodes], engine, self.max_passage_tokens, queries)
        prompts = []
        for episode, (texts, _) in zip(episodes, shown, strict=True):
            prompt = Prompt(self.prompt.format(passages="\n".join(texts), question=episode.question), self.chat)
            prompts.append(prompt.then(Segment(episode.text)) if episode.text else prompt)
        sampling = Sampling(self.max_new_tokens, stop=("\n", ". So the answer", *self.chat.stop))
        groups = engine.generate(prompts, sampling, "planner") if prompts else []
        return [
            (replace(e, cost=e.cost + reply.cost + Cost(cut_passages=cuts)), _first_sentence(reply.text))
            for e, (_, cuts), (reply,) in zip(episodes, shown, groups, strict=True)
        ]


def _first_sentence(text: str) -> str:
    sentence = _SENTENCE_END.split(text)[0]
    return sentence + "." * bool(sentence and sentence[-1] not in ".!?")


def _bare(answer: str) -> str:
    return answer.strip().removesuffix(".")
