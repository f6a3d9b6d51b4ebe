"""What the stepwise planner, its reader and the replanner are shown: from gold plans, and from CoRAG's chains."""

from collections.abc import Collection, Sequence
from random import Random
from typing import Literal

from apex.agents.choosing import NO, YES
from apex.agents.plan_format import PlanFormat
from apex.agents.replan import spell_setback
from apex.agents.search import ExecutorSettings, Search, reading_prompts
from apex.agents.stepper import StepperPrompts
from apex.core import Example, Manner, Plan, State, StepResult, Task, Vocabulary
from apex.core.plan import fill
from apex.training.gold_chains import OtherRelations, gold_chain, has_chain, prefix
from apex.training.sft import Demonstration

Lesson = Literal["next", "stop", "guess"]


def chain_lessons(
    example: Example, chain: State, enough: int, prompts: StepperPrompts, kinds: Collection[Lesson]
) -> list[Demonstration]:
    """The chain answers the question from its first `enough` steps on."""
    shown = []
    for done, step in enumerate(chain.steps, 1):
        after = prefix(chain, done)
        lessons = {
            "next": (prompts.spell(prompts.next, prefix(chain, done - 1)), step.text),
            "stop": (prompts.spell(prompts.stop, after), YES if done >= enough else NO),
            "guess": (prompts.spell(prompts.guess, after), example.answers[0] if done >= enough else prompts.no_answer),
        }
        shown += [Demonstration(*lessons[kind], example.weight) for kind in kinds]
    return shown


def sub_answer_lessons(
    steps: Sequence[tuple[Example, StepResult]], manner: Manner, reader: ExecutorSettings, vocabulary: Vocabulary
) -> list[Demonstration]:
    """For the reader: each step's answer, after the prompt that its last round had."""
    searches = [Search(Task(step.text, example.question, manner=manner), step.rounds) for example, step in steps]
    return [
        Demonstration(prompt, step.answer or reader.prompts.no_answer, example.weight)
        for (example, step), (prompt, _) in zip(steps, reading_prompts(searches, vocabulary, reader), strict=True)
    ]


def gold_lessons(
    examples: Sequence[Example], prompts: StepperPrompts, kinds: Collection[Lesson], setbacks: float, seed: int
) -> list[Demonstration]:
    """For the share `setbacks` of the steps, the gold one is also shown as what follows a wrong one that failed."""
    random, other, shown = Random(seed), OtherRelations(examples), list[Demonstration]()
    for example in filter(has_chain, examples):
        chain = gold_chain(example)
        shown += chain_lessons(example, chain, len(chain.steps), prompts, kinds)
        for done, step in enumerate(chain.steps):
            if random.random() < setbacks and (wrong := other(example, done, random)):
                prompt = prompts.spell(prompts.next, prefix(chain, done, wrong))
                shown.append(Demonstration(prompt, step.text, example.weight))
    return shown


def replanning_lessons(
    examples: Sequence[Example], template: str, spelling: PlanFormat, seed: int
) -> list[Demonstration]:
    """A gold plan is cut at a random step, where a wrong one fails, or the right one does. The target is the rest."""
    random, other, shown = Random(seed), OtherRelations(examples), []
    for example in filter(has_chain, examples):
        assert example.plan
        chain, steps = gold_chain(example), example.plan.steps
        done = random.randrange(len(steps))
        failed = (other(example, done, random) if random.random() < 2 / 3 else "") or chain.steps[done].text
        names = {s.number: s.answer if s.number <= done else f"#{s.number - done}" for s in chain.steps}
        rest = Plan(tuple(fill(step, names) for step in steps[done:]))
        prompt = spell_setback(template, prefix(chain, done, failed))
        shown.append(Demonstration(prompt, spelling.spell(rest), example.weight))
    return shown
