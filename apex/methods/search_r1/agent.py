"""`method=search_r1`, and the policy that samples its transcripts for RL."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import cast

from pydantic import NonNegativeInt, PositiveInt

from apex.agents import MethodContext
from apex.agents.dedup_engine import DedupEngine
from apex.agents.excerpts import excerpts
from apex.agents.prompts import check_template
from apex.core import Chat, Engine, Episode, Prompt, Retriever, Round, Sampling, ScoringEngine, Segment
from apex.core.hashing import derive_seed
from apex.methods.search_r1.transcript import STOPS, Transcript, action_of

ROLE = "policy"


@dataclass(frozen=True)
class SearchR1:
    """A `Method` in which the planner's model does all the work, in one transcript."""

    prompt: str
    """A template that holds `{question}`."""
    chat: Chat = Chat()
    passages: PositiveInt = 3
    """The number of passages that each search brings."""
    max_passage_tokens: PositiveInt = 160
    max_turns: NonNegativeInt = 4
    """The most turns that may search. One more follows them, which must answer."""
    max_new_tokens: PositiveInt = 500
    """The most tokens of one turn."""
    retry: str = ""
    """What is inserted after a turn that neither searches nor answers. If it is empty, such a turn is the last."""
    plan_first: bool = False
    """Whether the model begins with a `<plan>`, and marks each step's `<subanswer>`, as in GlobalRAG."""

    needs_gold_plans = False
    uses_executor = False

    def __post_init__(self) -> None:
        check_template("prompt", self.prompt, {"question"})

    def render(self, question: str) -> Prompt:
        """Return the prompt with which a question's transcript begins."""
        return Prompt(self.prompt.format(question=question), self.chat)

    def answer(self, questions: Sequence[str], context: MethodContext) -> list[Episode]:
        return TranscriptPolicy(context.engine(), self, context.retriever()).plan(questions)


class TranscriptPolicy:
    """A `Policy` that samples whole transcripts. Search results are only ever in prompts, so they carry no loss."""

    runs_its_plans = True

    def __init__(self, engine: Engine, settings: SearchR1, retriever: Retriever) -> None:
        self._engine, self._settings, self._retriever = DedupEngine(cast(ScoringEngine, engine)), settings, retriever
        self.max_new_tokens = settings.max_new_tokens

    def plan(
        self, questions: Sequence[str], samples: int = 1, temperature: float = 0.0, seed: int = 0
    ) -> list[Episode]:
        settings = self._settings
        transcripts = [Transcript(q, settings.render(q)) for q in questions for _ in range(samples)]
        going, stop = list(range(len(transcripts))), (*STOPS, *settings.chat.stop)
        for turn in range(settings.max_turns + 1):
            sampling = Sampling(settings.max_new_tokens, temperature, seed=derive_seed(seed, turn), stop=stop)
            groups = self._engine.generate([transcripts[i].prompt for i in going], sampling, ROLE) if going else []
            actions = {}
            for i, (reply,) in zip(going, groups, strict=True):
                transcripts[i], actions[i] = transcripts[i].with_reply(reply), action_of(reply)
            if turn == settings.max_turns:
                break
            queries = {i: query for i, (kind, query) in actions.items() if kind == "search"}
            self._search(transcripts, queries)
            retried = [i for i, (kind, _) in actions.items() if not kind and settings.retry]
            for i in retried:
                prompt = transcripts[i].prompt.then(Segment(settings.retry, inserted=True))
                transcripts[i] = replace(transcripts[i], prompt=prompt)
            going = sorted([*queries, *retried])
        return [transcript.episode(settings.plan_first) for transcript in transcripts]

    def _search(self, transcripts: list[Transcript], queries: dict[int, str]) -> None:
        """Add the result of each query to the transcript at its position."""
        found = self._retriever.search(list(queries.values()), self._settings.passages) if queries else []
        for (i, query), hits in zip(queries.items(), found, strict=True):
            search = Round(query, tuple(hit.passage for hit in hits))
            whole = [passage.text for passage in search.passages]
            texts = excerpts(whole, [query] * len(whole), self._engine, self._settings.max_passage_tokens)
            transcripts[i] = transcripts[i].with_search(search, texts)
