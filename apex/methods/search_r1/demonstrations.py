"""Writes gold plans out as transcripts, over the real retriever's results, for the warm start."""

from collections.abc import Iterator, Sequence

from apex.agents.excerpts import excerpts
from apex.core import Example, Retriever, Segment, Vocabulary
from apex.methods.search_r1.agent import SearchR1
from apex.methods.search_r1.transcript import information
from apex.training import Demonstration
from apex.training.trajectories import gold_facts


def transcript_demonstrations(
    examples: Sequence[Example], settings: SearchR1, retriever: Retriever, vocabulary: Vocabulary
) -> list[Demonstration]:
    """Return an SFT example for each turn of each question. A step with no evidence, as a comparison, has no search.

    Where a search misses a step's evidence, that is shown in place of the last passage, so that no guess is taught.
    """
    steps = [pair for e in examples for pair in zip(gold_facts(e), e.steps, strict=True) if pair[1].evidence]
    found = retriever.search([fact.question for fact, _ in steps], settings.passages) if steps else []
    results = []
    for (fact, step), hits in zip(steps, found, strict=True):
        passages = [hit.passage for hit in hits]
        if {passage.id for passage in passages}.isdisjoint(passage.id for passage in step.evidence):
            passages = [*passages[: settings.passages - 1], step.evidence[0]]
        texts = excerpts(
            [p.text for p in passages], [fact.question] * len(passages), vocabulary, settings.max_passage_tokens
        )
        results.append(information(passages, texts))
    shown = iter(results)
    return [turn for example in examples for turn in _turns(example, settings, shown)]


def _turns(example: Example, settings: SearchR1, results: Iterator[Segment]) -> Iterator[Demonstration]:
    assert example.plan
    prompt, tag = settings.render(example.question), "subanswer" if settings.plan_first else "think"
    written = "<plan>\n{}\n</plan>\n".format("\n".join(example.plan)) if settings.plan_first else ""
    for fact, step in zip(gold_facts(example), example.steps, strict=True):
        if step.evidence:
            written += f"<search> {fact.question} </search>"
            yield Demonstration(prompt, written, example.weight)
            prompt, written = prompt.then(Segment(written), next(results)), ""
        written += f"<{tag}> {fact.answer} </{tag}>\n"
    yield Demonstration(prompt, f"{written}<answer> {example.answers[0]} </answer>", example.weight)
