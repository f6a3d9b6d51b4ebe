"""The scripts that put the studies' results together."""

import json

import pytest
from conftest import apex, continuing, results

import all_methods
import credit_study
from apex.analysis import exports
from apex.config.compose import compose
from apex.config.schema import validate
from apex.core import Plan

CONF = all_methods.HERE / "studies" / "conf"


@pytest.mark.parametrize("data", all_methods.DATA)
@pytest.mark.parametrize("name", all_methods.RECIPES)
def test_every_recipe_of_the_table_is_valid(name, data):
    files = ["data.train=[a.jsonl]", "data.eval=c.jsonl"] if data == "musique" else []
    config = validate(compose([*all_methods.RECIPES[name].overrides(data), *files], CONF))
    assert name.startswith(config.method.name) and not config.evaluation.plans_only


def test_the_table_has_the_recipes_that_ran_and_names_the_others(recipe, run, tmp_path, capsys):
    own = [*recipe[3:], *continuing(run), "data=small_world", "rl.steps=0", "planner.max_new_tokens=40"]
    all_methods.main([str(tmp_path), *own, "--only", "world/planner", "--results", str(tmp_path / "kept")])
    table, found = (tmp_path / "kept/table.md").read_text(), results(tmp_path / "world/planner")["sets"]["eval"]["rows"]
    cells = {line.split(" | ")[0]: line.split(" | ")[1:] for line in table.splitlines()}
    assert cells["| our planner"][4] == f"{found['planner']['tokens']:.0f}" and "| one retrieval" in cells
    assert "Not run: our planner, replanning" in table and table.strip() == capsys.readouterr().out.strip()
    assert str(run) not in json.dumps(json.loads((tmp_path / "kept/world/planner.json").read_text()))


def test_recipes_that_had_other_data_share_no_table(tmp_path):
    (tmp_path / "musique").mkdir()
    for name in ("planner", "replan", "corag"):
        kept = json.loads((all_methods.HERE / f"results/all_methods/musique/{name}.json").read_text())
        kept["results"]["inputs"][-1]["sha256"] += "other" * (name == "replan")
        (tmp_path / f"musique/{name}.json").write_text(json.dumps(kept))
    assert [table.rows[-1][0] for table in all_methods.tables(tmp_path)] == ["CoRAG", "our planner, replanning"]


GOLD = ["Who directed A?", "Who wrote B?", "Are #1 and #2 the same?"]


@pytest.mark.parametrize(
    ("plan", "kind"),
    [
        (["Who wrote B?", "Who directed A?", "Are #2 and #1 the same?"], "gold"),
        (["Who is the director of A?", *GOLD[1:]], "unsure"),
        (["Who wrote A?", *GOLD[1:]], "wrong"),
        (["Who directed C?", *GOLD[1:]], "wrong"),
        (["Who is the director of A?"], "wrong"),
        ([], "wrong"),
    ],
)
def test_a_plan_in_other_words_is_not_taken_for_a_wrong_one(plan, kind):
    assert credit_study.GoldPlans({"q": Plan(GOLD)}).kind("q", plan) == kind


def test_pairs_are_counted_within_a_group():
    wrong, reworded = GOLD[:1], ["Who is the director of A?", *GOLD[1:]]
    groups = [(GOLD, 1.0), (GOLD, -1.0), (wrong, 0.5), ([], -1.0), (reworded, 2.0)] + [(wrong, n) for n in range(5)]
    rollouts = [{"id": "q", "plan": plan, "advantage": advantage} for plan, advantage in groups]
    counts = credit_study.inversions(rollouts, credit_study.GoldPlans({"q": Plan(GOLD)}), 5)
    assert counts == {"pairs": 4, "inverted": 1, "level": 1, "twins": 1, "parted": 1}


def test_the_arms_of_the_credit_study_have_the_same_data_reward_and_budget():
    apart, joint = (compose([f"experiment=credit_{name}"], CONF) for name in ("apart", "joint"))
    assert (joint["credit"]["name"], apart["credit"]["name"]) == (
        "joint",
        "decoupled",
    ) and "joint" in joint.keys() - apart.keys()
    assert all(apart[key] == joint[key] for key in ("data", "retriever", "reward"))
    assert all(apart[key]["sft"]["share"] == joint[key]["sft"]["share"] for key in ("planner", "executor"))
    budget = ("steps", "questions", "samples", "validate_every", "decay")
    assert all(apart["rl"][key] == joint["rl"][key] for key in budget)


def test_joint_rl_keeps_its_tuning_on_musique():
    files = ["data.train=[a.jsonl]", "data.eval=c.jsonl"]
    tuned, real = compose(["experiment=joint"]), compose(["experiment=musique_joint", *files], CONF)
    assert all(tuned["rl"][key] == real["rl"][key] for key in ("steps", "questions", "samples", "optimizer"))
    rates = {config["planner"]["sft"]["optimizer"]["learning_rate"] for config in (tuned, real)}
    assert real["rl"]["scale_advantages"] and len(rates) == 1


def test_the_credit_study_is_kept_and_drawn(run, tmp_path):
    assert apex("compare", run, f"out={tmp_path / 'comparison'}") == 0
    credit_study.main([str(tmp_path / "kept"), str(tmp_path / "comparison")])
    assert "| 0% |" in (tmp_path / "kept/inversions.md").read_text() and (tmp_path / "kept/credit.png").stat().st_size


def test_the_results_page_has_the_table_as_it_was_measured():
    root = all_methods.HERE.parent
    measured = exports.markdown(list(all_methods.tables(all_methods.HERE / "results" / "all_methods")))
    rows = [line for line in measured.splitlines() if line.startswith("|")]
    assert len(rows) > 2 and set(rows) <= set((root / "docs" / "method-results.md").read_text().splitlines())
