"""The sub-question cache, in front of a real executor and retriever."""

# ruff: noqa: F811

import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest
from support.caching import (
    BORN,
    DIED,
    FILM,
    LIFE,
    ask,
    cached,  # noqa: F401
)

from apex.agents import execute
from apex.core import Cost, Episode, InputError, Plan, Round, StepOptions
from apex.runs import local_ray
from envs.cache.store import Entry, Store


def test_hits_change_no_episode_and_no_cost_and_outlive_the_process(cached):
    plans = [Plan(("Who directed Starborn?", step)) for step in ("Where was #1 born?", "Where did #1 die?")]
    episodes, first = [Episode("?", plan) for plan in plans], cached(audit=True)
    plain, through = execute(first._environment, episodes), execute(first, episodes)
    assert [replace(e, steps=tuple(replace(s, reused="") for s in e.steps)) for e in through] == plain
    assert first.summary() == {"lookups": 4, "calls": 8, "judge_calls": 0, "stale": 0} | {
        "exact": {"hits": 1, "saved_calls": 1, "wrong": 0},
        "semantic": {"hits": 0, "saved_calls": 0, "wrong": 0},
    }
    steps = ask(later := cached(), "where was ada  moor born", "Where was Ada Moor's born?")
    assert [step.reused for step in steps] == [BORN, ""] and later.summary()["exact"]["wrong"] is None


def test_an_entry_dies_with_its_passage_its_models_or_its_manner(cached):
    assert ask(cached(), BORN)[0].answer == "Leeds"
    assert not ask(cached(models="second"), BORN)[0].reused
    assert not ask(cached(), BORN, options=StepOptions(may_decline=True))[0].reused
    assert not ask(cached(), BORN, evidence=(FILM,))[0].reused
    assert ask(cached((LIFE, replace(FILM, text="It is a film."))), BORN)[0].reused
    edited = cached((replace(LIFE, text="Ada Moor was born in York."), FILM))
    assert [(step.answer, step.reused) for step in ask(edited, BORN, BORN)] == [("York", ""), ("York", BORN)]
    assert edited.summary()["stale"] == 1


def test_work_that_is_done_again_does_not_hit_its_own_first_try(cached):
    ask(cached(writer="mine"), BORN)
    ask(cached(writer="other"), DIED)
    assert [step.reused for step in ask(cached(writer="mine"), BORN, DIED)] == ["", DIED]


def test_a_step_that_searched_again_is_kept_unless_that_is_turned_off(cached):
    for rewritten, reused in ((True, BORN), (False, "")):  # Both use one file.
        twice = ask(cached(rounds=2, no_answer="Leeds", rewritten=rewritten), BORN, BORN)  # Leeds is then a refusal.
        assert [(len(step.rounds), step.reused) for step in twice] == [(2, ""), (2, reused)]


def test_a_step_that_failed_is_not_kept(cached):
    environment, declining = cached(), StepOptions(may_decline=True)
    assert all(step.failed and not step.reused for step in ask(environment, "Zzz?", "Zzz?", options=declining))


def test_a_file_that_is_no_cache_or_a_newer_one_is_refused_and_left_whole(tmp_path):
    (text := tmp_path / "notes").write_text("my notes " * 200)
    Store(newer := tmp_path / "newer", "")
    for path, statement in ((other := tmp_path / "other", "create table mine (a)"), (newer, "pragma user_version = 2")):
        with closing(sqlite3.connect(path)) as database:
            database.execute(statement)
    for path, message in (
        (text, "is no cache"),
        (other, "something else"),
        (newer, "format 2"),
        (tmp_path, "cannot be"),
    ):
        before = path.is_file() and path.read_bytes()
        with pytest.raises(InputError, match=message):
            Store(path, "")
        assert before == (path.is_file() and path.read_bytes())


def test_several_actors_write_one_new_file_at_once_and_agree(tmp_path):
    questions, rounds = [f"'; drop table entries; -- {n}" for n in range(60)], (Round("q", (LIFE,)),)

    class Writer:
        def write(self, name):
            store, seen = Store(tmp_path / "cache", name), {}
            for question in questions:
                store.put("scope", [Entry(question, name, rounds, Cost(1))])
                seen |= {key: entry.answer for key, entry in store.get("scope", [question]).items()}
            return seen

    with local_ray():
        import ray

        actors = [ray.remote(num_cpus=0)(Writer).remote() for _ in "abc"]
        first, *others = ray.get([actor.write.remote(name) for actor, name in zip(actors, "abc", strict=True)])
    assert list(first) == questions and all(seen == first for seen in others)


def test_a_whole_question_does_not_get_the_narrower_reading_of_a_step_in_the_same_words(cached):
    environment, question = cached(question_passages=2), "Who is Ada Moor?"
    (step,) = ask(environment, question)
    (whole,) = execute(environment, [Episode(question, Plan((question,)))])[0].steps
    assert (len(step.passages), len(whole.passages), whole.reused) == (1, 2, "")
