"""The audit, and what it finds of the default reward."""

import json
from dataclasses import replace

import pytest
from conftest import apex, musique_row, write_lines

from apex.analysis.audit.damage import DAMAGES
from apex.analysis.audit.scores import audit, variants
from apex.analysis.audit.templates import RELATIONS
from apex.core import Episode, Example, GoldStep, Need, Plan
from apex.rl.environment import PlanEnvironment
from rewards import Scheme, Structure, Weighted

GOLD = Plan(("Who directed Solaris?", "Who wrote Emma?", "Where was #1 born?", "Did #2 visit #3?"))
EXAMPLE = Example(
    "1",
    "Did Emma's author visit the birthplace of the director of Solaris?",
    ("no",),
    GOLD,
    tuple(map(GoldStep, "abcd")),
)
STRANGER = Example("2", "Q?", ("x",), Plan(("Who founded Acme Works?",)))


def test_each_kind_of_damage_does_what_it_says():
    plans = {kind: found[0] for kind, found in variants([EXAMPLE, STRANGER], "all").items()}
    changed = {kind: [step for step in plan.steps if step not in GOLD.steps] for kind, plan in plans.items()}
    assert all(plans[kind] != GOLD and not plans[kind].loose_references for kind in DAMAGES)
    assert plans["no_content"].steps == ("Who?", "Who?", "What is #1?", "What is #2 and #3?")
    assert plans["unrelated"] == STRANGER.plan and changed["question_copied"] == [EXAMPLE.question]
    assert len(changed["wrong_relation"]) == 1 and plans["wrong_relation"].parents == GOLD.parents
    assert "Acme Works" in changed["wrong_entity"][0] and plans["wrong_reference"].parents != GOLD.parents
    assert len(changed["reworded"]) == 4 and plans["reworded"].parents == GOLD.parents
    assert plans["reordered"] != GOLD and plans["reordered"].shape == GOLD.shape
    for kind in ("useless_step", "repeated_step"):
        assert len(plans[kind]) == 5 and "(•, •→•)→•" in plans[kind].shape


def test_the_two_halves_of_the_templates_share_no_wording(world):
    design, held_out = (
        {step for plan in variants(world.train, half)["reworded"].values() for step in plan.steps}
        for half in ("design", "held_out")
    )
    assert design and held_out and design.isdisjoint(held_out)
    assert all(len(row.split(" | ")[1].split(" / ")) % 2 == 0 for row in RELATIONS)


def test_a_share_is_a_ratio_of_sums_and_a_tie_is_no_win():
    class Length:
        needs = frozenset({Need.GOLD_PLAN})

        def score(self, examples, episodes):
            return [len(episode.plan) for episode in episodes]

    examples = [EXAMPLE, replace(STRANGER, plan=Plan(("Who founded Acme?", "Where did #1 die?")))]
    found = audit(
        PlanEnvironment(Scheme({"length": Weighted(Length(), 2), "graph": Weighted(Structure())})),
        examples,
        variants(examples, "all"),
    )
    missing = found["changes"]["last_step_missing"]
    assert missing["terms"]["length"] == {"kept": (3 + 1) / (4 + 2), "right_wins": 1}
    assert missing["terms"]["graph"]["kept"] < missing["scheme"]["kept"] < missing["terms"]["length"]["kept"]
    assert found["changes"]["wrong_relation"]["scheme"] == {"kept": 1, "right_wins": 0}


def test_the_default_reward_is_not_fooled_by_any_damage(default_reward, world):
    found = audit(PlanEnvironment(default_reward), world.train[:40], variants(world.train[:40], "held_out"))
    changes = {kind: change["scheme"] for kind, change in found["changes"].items()}
    assert found["left_out"] == ["subgoal", "answer", "support_recall", "thrift"]
    assert changes["reworded"]["kept"] > 0.8 and changes["reordered"]["kept"] == pytest.approx(1)
    assert changes["no_content"]["kept"] < 0.1 and changes["unrelated"]["kept"] < 0.1
    assert all(
        changes[kind]["kept"] < 0.6 and changes[kind]["right_wins"] >= 0.9
        for kind in DAMAGES.keys() - {"wrong_relation"}
    )
    assert changes["wrong_relation"]["kept"] < 0.6 and changes["wrong_relation"]["right_wins"] > 0.75


def test_the_default_reward_tells_relations_apart_that_no_template_holds(default_reward):
    example = Example("1", "Who hired the sculptor of Dawn?", ("A",), Plan(("Who sculpted Dawn?", "Who hired #1?")))
    steps = ["Who took #1 on as an employee?", "Who fired #1?", "In what year was #1 hired?", "What is #1?"]
    steps += ["Who hired the sister of #1?", "Who hired or fired #1?", "Who employed #1 and what did it cost?"]
    episodes = [Episode("", Plan(("Which artist carved Dawn?", step))) for step in steps]
    right, *wrong = default_reward.plan_rewards([example] * len(steps), episodes)
    assert max(wrong) < 0.6 * right


def test_a_judgement_does_not_depend_on_its_batch(default_reward):
    judge = default_reward.terms["plan_quality"].term.matcher._judge
    pairs = [
        (f"Who {verb} X?", "Who made X?") for verb in ("built", "broke", "once in a while repaired", "sold", "drew")
    ]
    assert judge._compute(pairs) == [judge._compute([pair])[0] for pair in pairs]


def test_a_users_rewordings_choose_the_questions_and_a_bad_line_is_named(world, tmp_path, capsys):
    data = write_lines(tmp_path / "data.jsonl", map(musique_row, world.train))
    lines = [{"id": example.id, "plan": list(example.plan.steps)} for example in world.train[:5]]
    command = ["audit", "reward=apex", f"data.train={data}", "--rewordings", tmp_path / "own.jsonl"]
    write_lines(tmp_path / "own.jsonl", lines)
    assert apex(*command, "--json") == 0
    found = json.loads(capsys.readouterr().out)
    assert found["n"] == 5 and found["changes"]["reworded"]["scheme"]["kept"] == 1
    for bad, message in (
        ({"id": "none", "plan": ["A?"]}, "`id` is 'none'"),
        ({"id": world.train[9].id}, "`plan` must"),
        (lines[0], "the id"),
    ):
        write_lines(tmp_path / "own.jsonl", [*lines, bad])
        assert apex(*command) == 2 and f"own.jsonl:6: {message}" in capsys.readouterr().err


def test_with_a_run_the_terms_that_need_execution_are_audited_too(run, capsys):
    assert apex("audit", f"run={run}", "reward=no_gold_plans", "--limit", "3") == 0
    shown = capsys.readouterr().out
    assert "support_recall" in shown and "repeated step" in shown and "Left out" not in shown
