"""The sub-question cache, in front of a real executor and retriever."""

import sqlite3
from contextlib import closing
from dataclasses import replace
from functools import partial

import pytest
from conftest import indexed

from apex.agents import SearchExecutor, execute
from apex.core import Ask, Cost, Episode, InputError, Passage, Plan, Round, State, StepOptions, StepResult
from apex.methods.deft.semantic_cache import SemanticMatch
from apex.models import TorchEngine
from apex.runs import local_ray
from envs import InlinePool, SearchEnvironment
from envs.cache.environment import CachedEnvironment
from envs.cache.store import Entry, Store

LIFE = Passage("1", "Ada Moor", "Ada Moor was born in Leeds. She died in Paris.")
FILM = Passage("2", "Starborn", "Starborn was directed by Ada Moor.")
BORN, DIED, BIRTHPLACE = "Where was Ada Moor born?", "Where did Ada Moor die?", "What is the birthplace of Ada Moor?"


@pytest.fixture(scope="module")
def flan():
    return TorchEngine.load("google/flan-t5-small", "cpu")


@pytest.fixture
def cached(flan, executor_settings, tmp_path_factory, tmp_path):
    def new(passages=(LIFE, FILM), models="first", rounds=1, no_answer="unanswerable", **options):
        settings = replace(
            executor_settings, max_rounds=rounds, prompts=replace(executor_settings.prompts, no_answer=no_answer)
        )
        retriever = indexed(passages, tmp_path_factory.mktemp("index"))
        pool = InlinePool(partial(SearchExecutor, flan, settings), lambda: retriever)
        return CachedEnvironment(SearchEnvironment(pool), tmp_path / "cache", models, passages.__contains__, **options)

    return new


def ask(environment, *texts, **how):
    states = environment.step([State("?")] * len(texts), [(Ask(1, text, **how),) for text in texts])
    return [state.steps[0] for state in states]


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


class Told:
    """A judge whose verdicts the test sets. `experiments/check_same_question.py` tries a trained one."""

    def __init__(self, *same):
        self.pairs = set(map(frozenset, same))

    def same(self, pairs):
        return [(0.81 if frozenset(pair) in self.pairs else 0.79, Cost(calls=1)) for pair in pairs]


@pytest.mark.parametrize("together", [True, False])
def test_only_the_judge_makes_a_semantic_hit_and_the_audit_counts_wrong_ones(cached, minilm, together):
    def run(name, *same):
        environment = cached(models=name, match=SemanticMatch(minilm, Told(*same)), audit=True)
        batches = [(BORN, DIED, BIRTHPLACE)] if together else [(BORN,), (DIED,), (BIRTHPLACE,)]
        return [step.reused for batch in batches for step in ask(environment, *batch)], environment.summary()

    reused, counts = run("good", (BORN, BIRTHPLACE))
    assert reused == ["", "", BORN] and counts["judge_calls"] == 3
    assert counts["semantic"] == {"hits": 1, "saved_calls": 1, "wrong": 0}
    reused, counts = run("bad", (BORN, DIED))
    assert reused == ["", BORN, ""] and counts["semantic"]["wrong"] == 1


class ByPlace:
    """A judge that is sure of a rewording, and nearly as sure that born is died."""

    def same(self, pairs):
        alike = [(a.split("Person")[1].split()[0] == b.split("Person")[1].split()[0], "die" in a + b) for a, b in pairs]
        return [(0.0 if not person else 0.9 if died else 0.99, Cost()) for person, died in alike]


@pytest.mark.parametrize(
    ("people", "expected"),
    [(50, {"threshold": 0.99, "hits": 50, "wrong": 0}), (20, {"threshold": None, "hits": 40, "wrong": 20})],
)
def test_calibration_raises_the_threshold_past_wrong_hits_or_gives_none_on_too_few(people, expected, minilm):
    asked = {
        "Where was Person{} born ?": "Leeds",
        "Person{} was born where ?": "Leeds",
        "Where did Person{} die ?": "Paris",
    }
    steps = [
        StepResult(1, text.format(n), answer, (Round("", (LIFE,)),))
        for n in range(people)
        for text, answer in asked.items()
    ]
    assert SemanticMatch(minilm, ByPlace(), nearest=150).calibrate(steps + steps[:3], 0.05) == expected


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
