import json
import re

import pytest
from conftest import hotpot_row, musique_row, write_lines

from apex.core.groups import question_groups, split_val, step_keys
from apex.runs.data import overlap_warnings, prepare, training_keys
from apex.training.trajectories import gold_facts
from envs.datasets import Files, World
from envs.datasets.layouts.relations import as_question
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
    train, val = split_val(big.train, 40, seed=0)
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
    splits = prepare(Files(path, path).load(), 0, 0, 0)
    assert "8 of 8 questions overlap" in overlap_warnings(splits, training_keys(splits))[0]


def test_the_world_keeps_gold_plans_for_a_stated_share_and_has_single_hop_questions():
    full, tenth = (World(200, 8, 40, single_hop=0.2, planned=share).load() for share in (1.0, 0.1))
    assert sum(e.plan is not None for e in tenth.train) == sum(bool(e.steps) for e in tenth.train) == 20
    assert [(e.question, e.answers, e.supports) for e in tenth.train] == [
        (e.question, e.answers, e.supports) for e in full.train
    ]
    assert tenth.evals == full.evals and tenth.val == full.val
    single = [e for e in full.train if e.kind == "single_hop"]
    assert 25 < len(single) < 55 and all(e.plan.steps == (e.question,) and len(e.supports) == 1 for e in single)
