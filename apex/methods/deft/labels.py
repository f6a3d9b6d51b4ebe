"""Making the decision model's labels from gold data."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from random import Random

from apex.core import Example, Fact, Passage, Retriever, Vocabulary
from apex.core.evidence import found_supports, mentions
from apex.core.plan import question_key
from apex.methods.deft.decider import DeciderPrompts, Decision
from apex.training.gold_chains import OtherRelations, has_chain, subject
from apex.training.trajectories import gold_facts, teaches_executor

Labelled = list[tuple[str, bool]]
"""Prompts, each with whether its answer is yes."""
_DEPTH = 10


@dataclass(frozen=True)
class Wording:
    """Rules that change a step, for training data alone. Either may give the step back, or None."""

    reword: Callable[[str, Random], str | None]
    near_relation: Callable[[str, Random], str | None]


class DecisionLabels:
    """A maker of labelled prompts for the four decisions, from gold plans."""

    def __init__(self, prompts: DeciderPrompts, vocabulary: Vocabulary, wording: Wording, seed: int) -> None:
        self._prompts, self._vocabulary, self._wording, self._random = prompts, vocabulary, wording, Random(seed)

    def on_passages(
        self, examples: Sequence[Example], retriever: Retriever, negatives: int, passages: int
    ) -> dict[Decision, Labelled]:
        """Return the labels for `relevant` and `suffices`.

        Each gold step gives its evidence and `negatives` other hits, the best and then random ones. A hit that names
        the answer may be evidence too, and is left out. Sufficiency has a case from each question and from one of its
        steps.
        """
        examples, random = list(filter(teaches_executor, examples)), self._random
        steps = {f: s.evidence for e in examples for f, s in zip(gold_facts(e), e.steps, strict=True) if s.evidence}
        found = retriever.search([fact.question for fact in steps], _DEPTH) if steps else []
        relevant, wrong = list[tuple[str, list[Passage], bool]](), dict[Fact, list[Passage]]()
        for (fact, evidence), hits in zip(steps.items(), found, strict=True):
            others = [h.passage for h in hits if h.passage not in evidence and not mentions(h.passage, fact.answer)]
            wrong[fact] = others[:1] + random.sample(others[1:], min(negatives - 1, len(others[1:])))
            relevant += [(fact.question, [evidence[0]], True), *((fact.question, [p], False) for p in wrong[fact])]
        suffices = []
        own = retriever.search([example.question for example in examples], passages) if examples else []
        for example, hits in zip(examples, own, strict=True):
            shown = [hit.passage for hit in hits[: random.randint(1, passages)]]
            suffices.append((example.question, shown, all(found_supports(example, shown))))
            fact, holds = random.choice([f for f in gold_facts(example) if f in steps]), random.random() < 0.7
            shown = [*steps[fact][:holds], *wrong[fact]][: random.randint(1, passages)]
            suffices.append((fact.question, random.sample(shown, len(shown)), holds))
        return {"relevant": self._render("relevant", relevant), "suffices": self._render("suffices", suffices)}

    def on_chains(self, examples: Sequence[Example], pool: Sequence[Example] = ()) -> dict[Decision, Labelled]:
        """Return the labels for `enough` and `same`. `pool` is a larger set with other facts about a subject."""
        examples, other = list(filter(has_chain, examples)), OtherRelations(examples)
        answers = [step.answer for example in examples for step in example.steps]
        chains = [(e.question, facts, yes) for e in examples for facts, yes in self._chains(e, other, answers)]
        about = OtherRelations(pool) if pool else other
        steps = [(e, at) for e in examples for at in self._random.sample(range(len(e.steps)), min(2, len(e.steps)))]
        pairs = [case for step in steps for case in self._pairs(*step, other, answers, about)]
        enough, same = self._prompts.on_facts([c[:2] for c in chains]), self._prompts.on_pairs([p[:2] for p in pairs])
        return {
            "enough": [(prompt, case[2]) for prompt, case in zip(enough, chains, strict=True)],
            "same": [(prompt, case[2]) for prompt, case in zip(same, pairs, strict=True)],
        }

    def _chains(
        self, example: Example, other: OtherRelations, answers: Sequence[str]
    ) -> Iterator[tuple[list[Fact], bool]]:
        """Yield labelled chains. The whole is enough; a prefix, or one with an answer or relation swapped, is not."""
        facts, random = gold_facts(example), self._random
        yield from ((facts[:done], done == len(facts)) for done in range(1, len(facts) + 1))
        at, draw = random.randrange(len(facts)), random.random()
        if draw < 0.25 and at < len(facts) - 1:  # The last answer cannot be checked from the chain.
            swapped = Fact(facts[at].question, random.choice(answers))
        elif draw > 0.75:
            swapped = Fact(other(example, at, random), facts[at].answer)
        else:
            return
        if swapped.question and swapped != facts[at]:
            yield [*facts[:at], swapped, *facts[at + 1 :]], False

    def _pairs(
        self, example: Example, at: int, other: OtherRelations, answers: Sequence[str], about: OtherRelations
    ) -> Iterator[tuple[str, str, bool]]:
        """Yield labelled pairs.

        A step is the same as itself reworded, and not as one with another relation or subject, in any words. A cache's
        nearest entries are mostly other facts about the same subject, so those are among the cases.
        """
        fact, name, random = gold_facts(example)[at], subject(example, at), self._random
        text = fact.question
        rivals = about.rivals(example, at)
        different = [
            self._wording.near_relation(text, random),
            random.choice(rivals) if rivals else other(example, at, random),
            text.replace(name, random.choice(answers)) if name and random.random() < 0.5 else "",
        ]
        cases = [(text, self._reworded(text), True), (self._reworded(text), self._reworded(text), True)]
        cases += [
            (self._reworded(text, 0.5), self._reworded(second, 0.5), False)
            for second in different
            if second and question_key(second) != question_key(text)
        ]
        for first, second, same in dict.fromkeys(cases):
            if question_key(first) != question_key(second):
                yield (first, second, same) if random.random() < 0.5 else (second, first, same)

    def _reworded(self, text: str, share: float = 1.0) -> str:
        return (self._wording.reword(text, self._random) if self._random.random() < share else None) or text

    def _render(self, decision: Decision, cases: Sequence[tuple[str, list[Passage], bool]]) -> Labelled:
        prompts = self._prompts.on_passages(decision, [case[:2] for case in cases], self._vocabulary)
        return [(prompt, case[2]) for (prompt, _), case in zip(prompts, cases, strict=True)]
