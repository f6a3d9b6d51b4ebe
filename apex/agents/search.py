"""One step's search in progress, and the prompts it leads to. The executor and its training data share this."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from apex.agents.prompts import ExecutorPrompts, render_facts, render_passages
from apex.core import Chat, Cost, Hit, Passage, Retriever, Round, Sieve, Task, Turn, Vocabulary
from apex.core.errors import InputError, require


@dataclass(frozen=True)
class ExecutorSettings:
    """The executor's prompts, and the limits on its searching and reading."""

    prompts: ExecutorPrompts
    passages: int = 3
    """The number of new passages in each round."""
    max_rounds: int = 5
    wider: int = 3
    """How many times as many passages a controller's wider search brings."""
    max_passage_tokens: int = 256
    """A longer passage is cut to the part that bears on the step, and counted. The question is never cut."""
    max_new_tokens: int = 32
    recall_from: int = 1
    """A step that uses at least this many earlier answers may be answered from them, without a search. 0: never."""
    compose: bool = True
    """Whether the model composes the final answer. If not, it is the last step's."""
    question_passages: int = 0
    """The passages of the main question's own search, which the final answer is composed from beside the steps'.

    A step that is the question itself reads these in one round. With 0, the answer is composed from sub-answers alone.
    """
    keep_last: float = 0.0
    """The last step's answer stands if the model's probability of composing it is above this. With 0, it never does."""
    compare: bool = False
    """Whether a step that compares two earlier answers is answered by rule."""
    chat: Chat = Chat()

    def __post_init__(self) -> None:
        for key in ("passages", "max_rounds", "wider", "max_passage_tokens", "max_new_tokens"):
            require(getattr(self, key) > 0, f"{key} must be above 0")
        require(self.recall_from >= 0, "recall_from must be 0 or more")
        require(self.question_passages >= 0, "question_passages must be 0 or more")
        require(0 <= self.keep_last <= 1, "keep_last is a probability, from 0 to 1")
        require(self.prompts.pooled or not self.pools, "question_passages needs a prompt; set prompts.pooled")

    @property
    def pools(self) -> bool:
        """Whether the final answer is composed from passages as well as from sub-answers."""
        return self.compose and self.question_passages > 0

    def may_recall(self, task: Task) -> bool:
        """Whether the executor may try to answer the task from its known facts, without a search."""
        return 0 < self.recall_from <= len(task.known)


@dataclass(frozen=True)
class Search:
    """One step's search in progress: its rounds so far, their cost, and the answer they gave."""

    task: Task
    rounds: tuple[Round, ...] = ()
    cost: Cost = Cost()
    answer: str = ""
    """The latest reply that was not a refusal, or else the latest reply."""
    turns: tuple[Turn, ...] = ()

    @property
    def seen(self) -> list[Passage]:
        """The passages of all rounds so far, in order."""
        return [passage for round_ in self.rounds for passage in round_.passages]

    def with_cost(self, cost: Cost, *turns: Turn) -> "Search":
        """Return the search with this cost and these turns added."""
        return replace(self, cost=self.cost + cost, turns=self.turns + turns)

    def is_last(self, settings: ExecutorSettings) -> bool:
        """Whether no round may follow the latest."""
        most = min(settings.max_rounds, self.task.options.rounds or settings.max_rounds)
        return self.task.passages is not None or not self.task.options.reads or len(self.rounds) >= most

    def is_read(self, settings: ExecutorSettings) -> bool:
        """Whether the latest round goes to the reader. A step that may decline does not go without a passage."""
        return self.task.options.reads and bool(self.shown(settings) if self.task.options.may_decline else True)

    def shown(self, settings: ExecutorSettings) -> list[Passage]:
        """Return the latest round's passages. The last round adds the step's first, in case it was misread."""
        latest = list(self.rounds[-1].passages) if self.rounds else []
        return list(dict.fromkeys(self.seen[:1] + latest)) if self.is_last(settings) else latest

    def rewrite_prompt(self, prompts: ExecutorPrompts) -> str:
        """Return the prompt that asks for a new query."""
        return prompts.rewrite.format(
            step=self.task.text,
            question=self.task.question,
            facts=render_facts(self.task.known),
            query=self.rounds[-1].query,
            titles="; ".join(passage.title for passage in self.seen),
        )


def no_sieves(name: str) -> Sieve:
    """Refuse to load a sieve. This is the loader of an executor that was given none."""
    raise InputError(f"a step asks for the sieve {name}, and the executor was given none; give it `sieves`")


def retrieve(
    searches: Sequence[Search],
    queries: Sequence[str],
    retriever: Retriever,
    passages: int | Sequence[int],
    sieves: Callable[[str], Sieve] = no_sieves,
) -> list[Search]:
    """Add a round to each search, with the best passages that it has not seen: as many for all, or a number each."""
    widths = [passages] * len(searches) if isinstance(passages, int) else passages
    counts = [n if s.task.passages is None else s.task.passages for s, n in zip(searches, widths, strict=True)]
    asked = [i for i, search in enumerate(searches) if counts[i] and not search.task.evidence]
    results: dict[int, tuple[list[Hit], Cost]] = {}
    for name in dict.fromkeys(searches[i].task.options.sieve for i in asked):
        own = [i for i in asked if searches[i].task.options.sieve == name]
        distinct = list(dict.fromkeys(queries[i] for i in own))
        request = distinct, max(counts[i] + len(searches[i].seen) for i in own)
        replies = (
            sieves(name).search(*request, retriever) if name else [(h, Cost()) for h in retriever.search(*request)]
        )
        by_query = dict(zip(distinct, replies, strict=True))
        results.update((i, by_query[queries[i]]) for i in own)
    advanced = []
    for i, (search, query, count) in enumerate(zip(searches, queries, counts, strict=True)):
        if count:
            hits, cost = results.get(i, ([], Cost()))
            seen, found = {passage.id for passage in search.seen}, search.task.evidence or [h.passage for h in hits]
            fresh = tuple(passage for passage in found if passage.id not in seen)[:count]
            search = replace(
                search.with_cost(cost + Cost(searches=1, sieve_calls=cost.calls)),
                rounds=(*search.rounds, Round(query, fresh)),
            )
        advanced.append(search)
    return advanced


def shown_passages(
    searches: Sequence[Search], vocabulary: Vocabulary, settings: ExecutorSettings
) -> list[tuple[list[str], int]]:
    """Return, for each search, the passages of its latest round as the reader sees them, and how many were cut."""
    rows = [search.shown(settings) for search in searches]
    return render_passages(rows, vocabulary, settings.max_passage_tokens, [search.task.text for search in searches])


def reading_prompts(
    searches: Sequence[Search], vocabulary: Vocabulary, settings: ExecutorSettings
) -> list[tuple[str, int]]:
    """Return, for each search, the prompt that reads its latest round, and how many passages were cut to fit."""
    shown = shown_passages(searches, vocabulary, settings)
    prompts, result = settings.prompts, []
    for search, (texts, cuts) in zip(searches, shown, strict=True):
        template = prompts.answer if search.is_last(settings) and search.task.options.must_answer else prompts.read
        template = template if search.rounds else prompts.closed_book
        result.append((template.format(step=search.task.text, passages="\n".join(texts)), cuts))
    return result
