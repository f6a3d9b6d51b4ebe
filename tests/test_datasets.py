import gzip
import json
import re

import pytest
from conftest import hotpot_row, musique_row, write_lines

from apex.core import InputError
from apex.core.groups import cut_val, question_groups, step_keys
from apex.runs.data import prepare
from apex.training.trajectories import gold_facts
from envs.datasets import Files, World
from envs.datasets.files import read_examples
from envs.datasets.passages import read_passages
from envs.datasets.relations import as_question
from envs.datasets.world.relations import JOINS, RELATIONS


@pytest.fixture(scope="module")
def big():
    return World(train_size=600, val_size=20, eval_size=400).load()


def test_the_world_is_seeded_and_of_any_size(world):
    assert World(60, 8, 12).load() == world
    assert World(60, 8, 12, seed=1).load().train != world.train
    assert len(World(1, 1, 1).load().train) == 1
    large = World(6000, 8, 12).load()
    assert len({example.question for example in large.train}) == 6000
    assert large.evals == world.evals


def test_every_step_is_answered_by_its_passage_or_by_comparing(big):
    corpus = set(big.corpus)
    assert len(RELATIONS) >= 20
    for example in (*big.train, *big.evals["eval"]):
        assert 2 <= len(example.plan) <= 4 and not example.plan.loose_references
        for fact, step, parents in zip(gold_facts(example), example.steps, example.plan.parents, strict=True):
            if step.evidence:
                (passage,) = step.evidence
                assert passage in corpus and step.answer in passage.text
                assert passage.title in f"{fact.question} {step.answer}"
            else:
                a, b = (example.steps[parent].answer for parent in parents)
                assert step.answer == (min(a, b) if a.isdigit() else "yes" if a == b else "no")


def test_train_and_eval_share_no_entity_and_eval_has_its_own_wordings_and_shapes(big):
    def entities(examples):
        titles = {passage.title for example in examples for passage in example.supports}
        return titles | {s.answer for e in examples for s in e.steps if s.evidence and not s.answer.isdigit()}

    held_out = [re.escape(r.nouns[-1]).replace(r"\{\}", "[^?]+") for r in (*RELATIONS, *JOINS)]
    evaluated = big.evals["eval"]
    assert not entities([*big.train, *big.val]) & entities(evaluated)
    assert {e.plan.parents for e in evaluated} > {e.plan.parents for e in big.train}
    unseen = [w for w in held_out if not any(re.search(w, example.question) for example in big.train)]
    assert sum(any(re.search(w, example.question) for example in evaluated) for w in unseen) >= 15


def test_val_shares_no_step_with_train(big):
    train, val = cut_val(big.train, 40, seed=0)
    assert 30 <= len(val) <= 40 and len(train) + len(val) == 600
    assert not set().union(*map(step_keys, train)) & set().union(*map(step_keys, val))
    assert len(question_groups(big.train)) < 600


def test_shorthand_steps_become_questions():
    assert as_question("#1 >> place of birth") == "Where was #1 born?"
    assert as_question("{x} >> mascot") == "What is the mascot of {x}?"
    assert as_question("Who is #1?") == "Who is #1?"


def test_both_layouts_load_and_every_gold_passage_is_in_the_pool(world, tmp_path):
    full = write_lines(tmp_path / "a.json", map(musique_row, world.train[:30]))
    bare = write_lines(tmp_path / "b.jsonl", [musique_row(e, paragraphs=False) for e in world.train[30:]])
    (tmp_path / "c.jsonl").write_text(json.dumps([hotpot_row(e) for e in world.val], indent=2))
    splits = prepare(Files([str(full), str(bare)], str(tmp_path / "c.jsonl")).load(), 0, 0, 0)
    assert [e.plan for e in splits.train] == [e.plan for e in world.train]
    assert [e.has_evidence for e in splits.train] == [True] * 30 + [False] * 30
    assert len({p.title for p in splits.corpus}) < len(splits.corpus)  # Titles repeat.
    assert {p for e in world.train[:30] for p in e.supports} <= set(splits.corpus)
    assert {(e.scoring, e.plan, e.has_evidence) for e in splits.evals["eval"]} == {("hotpotqa", None, True)}
    assert [source.rows for source in splits.sources] == [30, 30, 8]


def test_overlap_between_train_and_eval_is_warned_of(world, tmp_path):
    path = str(write_lines(tmp_path / "a.jsonl", map(musique_row, world.val)))
    assert any("8 of 8 questions overlap" in warning for warning in prepare(Files(path, path).load(), 0, 0, 0).warnings)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, encoding):
    text = '{"id": 7, "question": "Où\u2028?", "answer": 3.10}\r\n\r\n{"id": "b", "question": "Q?", "answer": true}'
    (tmp_path / "a.json").write_bytes(text.encode(encoding))
    found = [(e.id, e.question, e.answers) for e in read_examples(tmp_path / "a.json")]
    assert found == [("7", "Où\u2028?", ("3.10",)), ("b", "Q?", ("yes",))]


GOOD = b'{"id": "a", "question": "Q?", "answer": "A"}\n'


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (GOOD + b'{"id": "b", "question": \n' + GOOD, ":2: not valid JSON"),
        (GOOD + b'{"id": "b", "question": "Q?"}', ":2: `answer` is missing"),
        (GOOD + b'{"id": "b", "question": " ", "answer": "A"}', ":2: `question` is empty"),
        (
            GOOD + b'{"id": "b", "question": "Q", "answer": "A", "question_decomposition": [{}]}',
            r":2: `question_decomposition\[0\].question`",
        ),
        (GOOD + GOOD, ":2: the id 'a' is also at .*:1"),
        (GOOD + b'{"id": "\xe9"}', ":2: is not UTF-8"),
        (b"[\n" + GOOD + b",\n3]", ":4: expected a JSON object"),
        (b"[\n" + GOOD, ":3: not valid JSON"),
        (b"[" * 100_000, "nested too deeply"),
        (gzip.compress(GOOD), ":1: is a gzip file"),
        (b'{"id": "p", "contents": "text"}', ":1: holds passages, not questions"),
        (b"", ":1: holds no question"),
    ],
    ids=range(12),
)
def test_a_broken_file_is_refused_with_its_line(tmp_path, content, message):
    (tmp_path / "bad.jsonl").write_bytes(content)
    with pytest.raises(InputError, match="bad.jsonl.*" + message):
        read_examples(tmp_path / "bad.jsonl")


def test_both_corpus_layouts_load_and_a_question_file_is_named(tmp_path):
    rows = [{"id": 1, "contents": '"Oslo"\nA city.'}, {"_id": "2", "title": "Oslo", "text": "A city."}]
    found = read_passages(write_lines(tmp_path / "corpus.jsonl", rows))
    assert [(p.id, p.title, p.text) for p in found] == [("1", "Oslo", "A city."), ("2", "Oslo", "A city.")]
    (tmp_path / "questions.jsonl").write_bytes(GOOD)
    with pytest.raises(InputError, match="questions.jsonl:1: holds questions"):
        read_passages(tmp_path / "questions.jsonl")
