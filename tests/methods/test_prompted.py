"""Self-Ask and IRCoT, on a tiny model that has learnt their replies to one question by heart."""

from dataclasses import replace

import pytest
from conftest import apex, results
from support.executor import FILM, IVAN, engine, retriever  # noqa: F401

from apex.agents import MethodContext, SearchExecutor
from apex.core import Chat, Prompt, Segment
from apex.core.solving import DirectEnvironment
from apex.methods.ircot import Ircot
from apex.methods.self_ask import SelfAsk
from apex.models import LanguageModel, TorchEngine
from apex.training import Demonstration, OptimizerSettings, SftSettings, SftTrainer, fit

QUESTION = "Who made Solaris?"
ASKED, GUESSED = "Follow up: Who directed Solaris?\n", "Intermediate answer: Olga\n"
FOUND, THOUGHT = [f"{p.title}: {p.text}" for p in (FILM, IVAN)], "He is a native of Oslo."
IRCOT = Ircot("{passages}\n{question}", Chat(), passages=1)


@pytest.fixture(scope="module")
def context(tiny_folder, engine, retriever, executor_settings):  # noqa: F811
    model, start = LanguageModel.load(str(tiny_folder("llama")), "cpu"), Prompt(QUESTION)
    shown = [
        Demonstration(start, ASKED + GUESSED),
        Demonstration(
            start.then(Segment(ASKED), Segment("Intermediate answer: Ivan\n")), "So the final answer is: Ivan."
        ),
        Demonstration(f"{FOUND[0]}\n{QUESTION}", f"{THOUGHT} So the answer is: Olga."),
        Demonstration(Prompt("\n".join([*FOUND, QUESTION])).then(Segment(THOUGHT)), " So the answer is: Ivan."),
    ]
    trainer = SftTrainer(model, shown, [], SftSettings(OptimizerSettings(6e-3), epochs=120, batch_size=4))
    fit(trainer, trainer.schedule)
    environment = DirectEnvironment(SearchExecutor(engine, executor_settings), retriever)
    return MethodContext(environment, engine=lambda: TorchEngine(model), retriever=lambda: retriever)


def test_self_ask_takes_each_answer_from_a_search_and_not_from_the_model(context):
    (episode,) = SelfAsk("{question}", Chat()).answer([QUESTION], context)
    assert [(step.text, step.answer) for step in episode.steps] == [("Who directed Solaris?", "Ivan")]
    assert (episode.answer, episode.cost.calls) == ("Ivan", 3)


def test_ircot_searches_with_each_sentence_and_reads_all_that_it_found(context):
    (episode,) = IRCOT.answer([QUESTION], context)
    assert (episode.plan.steps, episode.passages, episode.answer) == ((QUESTION, THOUGHT), (FILM, IVAN), "Ivan")
    assert replace(IRCOT, max_passages=1).answer([QUESTION], context)[0].passages == (FILM,)


@pytest.mark.parametrize("method", ["few_shot", "self_ask", "ircot"])
def test_a_baseline_needs_no_run(method, tiny_folder, tmp_path):
    small = ["data=small_world", "data.eval_size=2", "runtime=inline", "evaluation.plan_metrics.plan_f1=null"]
    own = [f"method={method}", "method.agent.max_new_tokens=4", "executor.max_new_tokens=2"]
    assert apex("eval", f"planner.model={tiny_folder('llama')}", *small, *own, f"out={tmp_path}") == 0
    assert results(tmp_path)["sets"]["eval"]["rows"][method]["searches"] >= 1
