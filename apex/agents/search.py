"""One step's search in progress, and the prompts it leads to. The executor and its training data share this."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from apex.agents.prompts import ExecutorPrompts, spell_facts
from apex.core import Cost, Passage, Retriever, Round, Task, Vocabulary
from apex.core.errors import require


@dataclass(frozen=True)
class ExecutorSettings:
    prompts: ExecutorPrompts
    passages: int = 3
    """New passages per round."""
    max_rounds: int = 5
    wider: int = 3
    """How many times as many passages a controller's wider search brings."""
    max_passage_tokens: int = 256
    """A longer passage is cut, and counted. The question and the instruction are never cut."""
    max_new_tokens: int = 32
    recall_from: int = 1
    """A step that uses at least this many earlier answers may be answered from them, without a search. 0: never."""
    compose: bool = True
    """Whether the model composes the final answer. If not, it is the last step's."""

    def __post_init__(self) -> None:
        for key in ("passages", "max_rounds", "wider", "max_passage_tokens", "max_new_tokens"):
            require(getattr(self, key) > 0, f"{key} must be above 0")
        require(self.recall_from >= 0, "recall_from must be 0 or more")

    def may_recall(self, task: Task) -> bool:
        return 0 < self.recall_from <= len(task.known)


@dataclass(frozen=True)
class Search:
    task: Task
    rounds: tuple[Round, ...] = ()
    cost: Cost = Cost()
    answer: str = ""
    """The latest that was not a refusal, or else the latest."""

    @property
    def seen(self) -> list[Passage]:
        return [passage for round_ in self.rounds for passage in round_.passages]

    def paying(self, cost: Cost) -> "Search":
        return replace(self, cost=self.cost + cost)

    def is_last(self, settings: ExecutorSettings) -> bool:
        return self.task.passages is not None or len(self.rounds) >= settings.max_rounds

    def shown(self, settings: ExecutorSettings) -> list[Passage]:
        """The latest round's passages. The last round adds the step's first, in case passing it over was a slip."""
        latest = list(self.rounds[-1].passages)
        return list(dict.fromkeys(self.seen[:1] + latest)) if self.is_last(settings) else latest

    def rewrite_prompt(self, prompts: ExecutorPrompts) -> str:
        return prompts.rewrite.format(
            step=self.task.text,
            question=self.task.question,
            facts=spell_facts(self.task.known),
            query=self.rounds[-1].query,
            titles="; ".join(passage.title for passage in self.seen),
        )


def retrieve(
    searches: Sequence[Search], queries: Sequence[str], retriever: Retriever, passages: int | Sequence[int]
) -> list[Search]:
    """Add a round to each search, with the best passages that it has not seen: as many for all, or a number each."""
    widths = [passages] * len(searches) if isinstance(passages, int) else passages
    counts = [n if s.task.passages is None else s.task.passages for s, n in zip(searches, widths, strict=True)]
    asked = [i for i, search in enumerate(searches) if counts[i] and not search.task.evidence]
    depth = max((counts[i] + len(searches[i].seen) for i in asked), default=0)
    hits = dict(zip(asked, retriever.search([queries[i] for i in asked], depth) if asked else (), strict=True))
    advanced = []
    for i, (search, query, count) in enumerate(zip(searches, queries, counts, strict=True)):
        if count:
            seen, found = {passage.id for passage in search.seen}, search.task.evidence or [h.passage for h in hits[i]]
            fresh = tuple(passage for passage in found if passage.id not in seen)[:count]
            search = replace(search.paying(Cost(searches=1)), rounds=(*search.rounds, Round(query, fresh)))
        advanced.append(search)
    return advanced


def reading_prompts(
    searches: Sequence[Search], vocabulary: Vocabulary, settings: ExecutorSettings
) -> list[tuple[str, int]]:
    """For each search, the prompt that reads its latest round, and how many passages were cut to fit."""
    shown = [[_spell(p) for p in search.shown(settings)] if search.rounds else [] for search in searches]
    texts = list(dict.fromkeys(text for row in shown for text in row))
    clipped = dict(zip(texts, vocabulary.clip(texts, settings.max_passage_tokens), strict=True))
    prompts, result = settings.prompts, []
    for search, row in zip(searches, shown, strict=True):
        template = prompts.answer if search.is_last(settings) else prompts.read
        template = template if search.rounds else prompts.closed_book
        prompt = template.format(step=search.task.text, passages="\n".join(clipped[text] for text in row))
        result.append((prompt, sum(clipped[text] != text for text in row)))
    return result


def _spell(passage: Passage) -> str:
    return f"{passage.title}: {passage.text}" if passage.title else passage.text
