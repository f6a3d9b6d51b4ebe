"""A few chains that a tiny model learns by heart, so that it really plans, reads and decides."""

from dataclasses import replace
from functools import cache, partial
from types import SimpleNamespace

from apex.agents import (
    ExecutorPrompts,
    ExecutorSettings,
    MethodContext,
    Planner,
    PlannerSettings,
    SearchExecutor,
    StepwisePlanner,
    StepwisePrompts,
    StepwiseSettings,
)
from apex.agents.prompts import render_facts
from apex.core import Example, GoldStep, Passage, Plan
from apex.models import LanguageModel, TorchEngine
from apex.training import Demonstration, OptimizerSettings, SftSettings, SftTrainer, fit
from apex.training.gold_chains import gold_chain, prefix
from apex.training.stepwise_examples import gold_examples
from envs import InlinePool, SearchEnvironment

FILM, BORN = Passage("1", "", "Redwood directed Starborn."), Passage("2", "", "Redwood was born in Millwall.")
QUESTION, FIRST, SECOND = "Home of the maker of Starborn?", "Who directed Starborn?", "Where was Redwood born?"
LOST, ASTRAY = "Town of the maker of Starborn?", "Who taught Redwood?"
PLAN = Plan((FIRST, "Where was #1 born?"))
STEPS = (GoldStep("Redwood", evidence=(FILM,)), GoldStep("Millwall", evidence=(BORN,)))
EXAMPLE = Example("1", QUESTION, ("Millwall",), PLAN, STEPS)
PROMPTS = StepwisePrompts(
    "next {question} {facts} {failed}",
    "stop {question} {facts}",
    "guess {question} {facts}",
    "answer {passages} {question} {facts}",
    "no {step}",
    "none",
)
SETTINGS = StepwiseSettings(PROMPTS, max_steps=4, max_new_tokens=16, passages=1)
READING = ExecutorPrompts(
    "{facts} {step}",
    "read {passages} {step}",
    "must {passages} {step}",
    "{step}",
    "{facts} {question}",
    "{step}",
    "none",
)
DECIDING = SimpleNamespace(
    relevant="on {passages} {question}",
    suffices="all {passages} {question}",
    enough="done {question} {facts}",
    same="same {first} {second}",
)
REPLANNING = "again {question} {facts} {failed}"


def demonstrations():
    chain, steps = gold_chain(EXAMPLE), ((FILM, FIRST, "Redwood"), (BORN, SECOND, "Millwall"))
    lost, bearing = replace(chain, question=LOST), {(FILM, FIRST), (FILM, QUESTION), (BORN, SECOND)}
    pairs = [(form.format(passages=p.text, step=q), a) for p, q, a in steps for form in (READING.read, READING.answer)]
    pairs += [(READING.read.format(passages=p.text, step=ASTRAY), "none") for p in (FILM, BORN)]
    pairs += [(READING.answer.format(passages=p.text, step=ASTRAY), "Redwood") for p in (FILM, BORN)]
    pairs += [
        (DECIDING.relevant.format(passages=p.text, question=q), "yes" if (p, q) in bearing else "no")
        for p in (FILM, BORN)
        for q in (FIRST, SECOND, QUESTION, ASTRAY)
    ]
    pairs += [
        (DECIDING.enough.format(question=QUESTION, facts=render_facts(facts)), verdict)
        for facts, verdict in ((chain.facts[:1], "no"), (chain.facts, "yes"))
    ]
    pairs += [
        (DECIDING.suffices.format(passages=FILM.text, question=QUESTION), "no"),
        (DECIDING.suffices.format(passages=FILM.text, question=FIRST), "yes"),
        (DECIDING.same.format(first=FIRST, second=SECOND), "no"),
        (PROMPTS.render(PROMPTS.answer, chain, FILM.text), "Millwall"),
        (PROMPTS.render(PROMPTS.next, chain), SECOND),
        (PROMPTS.render(PROMPTS.next, prefix(lost, 0)), FIRST),
        (PROMPTS.render(PROMPTS.next, prefix(lost, 1)), ASTRAY),
        (PROMPTS.render(PROMPTS.next, prefix(lost, 1, ASTRAY)), SECOND),
        (PROMPTS.render(PROMPTS.stop, prefix(lost, 1)), "no"),
        (PROMPTS.render(PROMPTS.stop, lost), "yes"),
        (f"plan {QUESTION}", "\n".join(PLAN.steps)),
        (f"plan {LOST}", f"{FIRST}\nWho taught #1?\nWhere was #2 born?"),
        (REPLANNING.format(question=LOST, facts=f"{FIRST} Redwood.", failed=ASTRAY), SECOND),
    ]
    return [Demonstration(*pair) for pair in pairs] + gold_examples([EXAMPLE], PROMPTS, ["next", "stop", "guess"], 0, 0)


@cache
def chain_engine(folder):
    """Return the model in `folder` once it knows the chains. It is trained once in a process."""
    model, shown = LanguageModel.load(str(folder), "cpu"), demonstrations()
    settings = SftSettings(
        OptimizerSettings(8e-3, 10, micro_batch_tokens=4096), epochs=260, batch_size=len(shown), decay=True
    )
    trainer = SftTrainer(model, shown, shown, replace(settings, validations_per_epoch=0))
    fit(trainer, trainer.schedule)
    assert trainer.validate()["val_score"] == 1
    return TorchEngine(model)


def chain_context(engine, retriever, sieves=None):
    """Return a context in which the one engine has every role."""
    settings = ExecutorSettings(READING, 1, 1, max_new_tokens=8, recall_from=0, compose=False)
    pool = InlinePool(partial(SearchExecutor, engine, settings, sieves=(sieves or {}).get), lambda: retriever)
    planner = Planner(engine, PlannerSettings("plan {question}", 48))
    return MethodContext(
        SearchEnvironment(pool), lambda role="planner": planner, stepwise=partial(StepwisePlanner, engine, SETTINGS)
    )
