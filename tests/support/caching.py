"""The sub-question cache in front of a real executor and retriever, as a fixture."""

from dataclasses import replace
from functools import partial

import pytest
from conftest import indexed

from apex.agents import SearchExecutor
from apex.core import Ask, Passage, State
from envs import InlinePool, SearchEnvironment
from envs.cache.environment import CachedEnvironment

LIFE = Passage("1", "Ada Moor", "Ada Moor was born in Leeds. She died in Paris.")
FILM = Passage("2", "Starborn", "Starborn was directed by Ada Moor.")
BORN, DIED, BIRTHPLACE = "Where was Ada Moor born?", "Where did Ada Moor die?", "What is the birthplace of Ada Moor?"


@pytest.fixture
def cached(flan, executor_settings, tmp_path_factory, tmp_path):
    def new(passages=(LIFE, FILM), models="first", rounds=1, no_answer="unanswerable", **options):
        settings = replace(
            executor_settings, max_rounds=rounds, prompts=replace(executor_settings.prompts, no_answer=no_answer)
        )
        settings = replace(settings, question_passages=options.get("question_passages", 0))
        retriever = indexed(passages, tmp_path_factory.mktemp("index"))
        pool = InlinePool(partial(SearchExecutor, flan, settings), lambda: retriever)
        return CachedEnvironment(SearchEnvironment(pool), tmp_path / "cache", models, passages.__contains__, **options)

    return new


def ask(environment, *texts, **how):
    states = environment.step([State("?")] * len(texts), [(Ask(1, text, **how),) for text in texts])
    return [state.steps[0] for state in states]
