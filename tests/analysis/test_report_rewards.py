"""The report says what the reward is, and a reader can work each advantage out from the page."""

import re
from dataclasses import dataclass, replace

import pytest
from conftest import ROOT
from playwright.sync_api import expect
from support.report_runs import sampled_run

import rewards
from apex.analysis.comparison import compare
from apex.analysis.report import comparison_report
from apex.analysis.report.advantages import work_out
from apex.analysis.report.reward import BUILT_IN, explanations
from apex.config.compose import CONF, compose
from apex.config.targets import factory
from apex.core import Need
from apex.core.data import CONTEXT_NEEDS
from apex.runs import facts

pytest_plugins = ["support.browser"]
SHIPPED = {path.stem: [f"algorithm={path.stem}"] for path in sorted((CONF / "algorithm").glob("*.yaml"))}
VARIANTS = {
    "step credit": ["rl.step_credit=0.5", "rl.extensions=1"],
    "all at once": ["algorithm=rloo", "rl.normalize_terms=true", "rl.scale_advantages=true", "rl.step_credit=1"],
}
CARDS = """cards => cards.map((card) => [...card.querySelectorAll("tr")].slice(1).map(
    (row) => [row.className, ...[...row.cells].map((cell) => cell.textContent)]))"""


@pytest.fixture(scope="module")
def arms(world):
    runs = {name: [sampled_run(world.evals["eval"], overrides)] for name, overrides in (SHIPPED | VARIANTS).items()}
    for name, overrides in (("nearly tied", []), ("nearly tied terms", ["rl.normalize_terms=true"])):
        runs[name] = [sampled_run(world.evals["eval"], ["algorithm=grpo", *overrides], spread=0.001)]
    return runs


@pytest.fixture(scope="module")
def report(world, saved_page):
    arms = {"default": [replace(sampled_run(world.evals["eval"], ["rl.steps=90"], steps=80), kept_step=60)]}
    return saved_page(comparison_report("run", arms, compare(arms) | {"failed": {}}))


def numbers(text):
    return [float(number) for number in re.findall(r"-?\d+\.\d+", text)]


def advantage_by_hand(rows, note):
    """Do the sums that a card shows, as its reader would, and check each result that it prints."""
    value, parts = 0.0, []
    for kind, words, *cells in rows:
        shown = float(cells[-1])
        if not kind:
            value += float(cells[0]) * float(cells[1])
        elif words[0] in "−÷":
            value = value - shown if words[0] == "−" else value / shown
        elif kind == "credit":
            earned, *_, mean = numbers(words)
            assert shown == pytest.approx(value + numbers(note.partition("plus")[2])[0] * (earned - mean), abs=0.02)
        elif "÷" in words:
            term, mean, spread, weight = numbers(words)
            parts.append((term - mean) / spread * weight)
        else:
            value = sum(parts) if words.startswith("sum") else value
            assert shown == pytest.approx(value, abs=0.02)
    return value


def test_each_advantage_can_be_worked_out_from_the_page_under_every_algorithm(visit, saved_page, arms):
    page = visit(saved_page(comparison_report("algorithms", arms, compare(arms, "grpo") | {"failed": {}})))
    for name, [run] in arms.items():
        page.select_option("#run", f"{name}, seed 0")
        group = sorted(run.rollouts[:4], key=lambda rollout: -rollout["reward"])
        note, cards = page.locator(".when").inner_text(), page.locator(".rollout").evaluate_all(CARDS)
        assert numbers(note)[0] == pytest.approx(sum(rollout["reward"] for rollout in group) / 4, abs=1e-3)
        for rollout, rows in zip(group, cards, strict=True):
            stored = rollout["advantage"]
            assert isinstance(stored, list) == (name in VARIANTS)
            if name in VARIANTS:
                by_step = dict(zip(rollout["token_steps"], stored, strict=True))
                stored = by_step.pop(None)
                credited = [float(row[-1]) for row in rows if row[0] == "credit"]
                assert credited == pytest.approx(list(by_step.values()), abs=1e-3)
            assert advantage_by_hand(rows, note) == pytest.approx(stored, abs=0.02), name
    expect(page.locator(".labels")).to_contain_text(f"gold answer: {group[0]['gold'][0]}")
    expect(page.locator(".labels .node")).to_contain_text(group[0]["gold_plan"])
    assert "Episodes" not in page.locator("#rollouts").inner_text()


def test_each_algorithm_is_named_with_all_else_that_enters_an_update(arms):
    said = {arm: each.algorithm for each in explanations(arms) for arm in each.arms}
    names = {"grpo": "GRPO.", "rloo": "RLOO.", "gspo": "GSPO.", "dr_grpo": "Dr. GRPO.", "dapo": "GRPO with DAPO"}
    assert all(said[arm].startswith(f"The algorithm is {name}") for arm, name in names.items())
    assert all(words in said["step credit"] for words in ("imitates up to 24", "further step", "step credit", "scale"))
    assert "imitates" not in said["grpo"]


def test_advantages_that_the_page_cannot_work_out_are_shown_as_stored_with_the_cause(arms):
    [run], [credited] = arms["grpo_sil"], arms["step credit"]
    custom = facts.algorithm(compose([])["rl"] | {"advantage": {"_target_": "mine.py:ranks"}})
    for algorithm, cause in ((custom, "come from mine.py:ranks"), (arms["grpo"][0].algorithm, "do not account")):
        workings, note = work_out(run.rollouts[:4], run.metrics[0], algorithm)
        assert cause in note and not any(working.lines for working in workings)
        assert [working.advantage for working in workings] == [rollout["advantage"] for rollout in run.rollouts[:4]]
    released = [{key: line[key] for key in ("reward", "terms", "advantage")} for line in credited.rollouts[:4]]
    assert "Step credit also enters" in work_out(released, credited.metrics[0], credited.algorithm)[1]


def test_pointing_at_any_terms_bar_shows_that_steps_terms_together(visit, report):
    page = visit(report)
    figure = page.locator("figure", has_text="RL: reward as trained on")
    figure.scroll_into_view_if_needed()
    for term, step in ((3, 20), (4, 21), (5, 60)):
        figure.locator(".trace.bars").nth(term).locator(".point").nth(step - 1).hover(force=True)
        expect(figure.locator(".hovertext")).to_contain_text(f"total, step {step}:")
        total, *parts = (numbers(line)[0] for line in figure.locator(".hovertext .line").all_text_contents())
        assert len(parts) == 6 and sum(parts) == pytest.approx(total, abs=0.01)


def test_the_reward_is_defined_wherever_it_is_shown(visit, report):
    page = visit(report)
    for section in ("training", "rollouts", "episodes"):
        definition = page.locator(f"#{section} .reward dt:text-is('plan_quality') + dd")
        expect(definition).to_contain_text("How alike the plan is to the gold plan")
        expect(definition).to_contain_text("applies to questions with a gold plan. It scored 50% of RL's questions")
        expect(definition).to_contain_text("annealed along a sigmoid from 1 at step 1 to 0.013 at step 80")
        expect(definition).to_contain_text("Its schedule runs on to step 90.")
    expect(page.locator("figure", has_text="RL: reward on val")).to_contain_text("The weights of step 60 were kept.")
    expect(page.locator("#training .algorithm")).to_be_visible()
    expect(page.locator("figure", has_text="Reward term: thrift")).to_contain_text("less a cost for each step")
    expect(page.locator("figure", has_text="RL: reward on val")).to_contain_text(
        "plan_quality 50%, subgoal 50%. On those shares, val's 3.45 at step 80 would be 2.70."
    )


def test_every_built_in_term_is_defined_with_the_labels_that_it_needs():
    terms = {f"rewards.{name}": getattr(rewards, name) for name in rewards.__all__}
    needs = {name: term.needs for name, term in terms.items() if isinstance(getattr(term, "needs", None), frozenset)}
    assert {name: set(labels) for name, (_, labels) in BUILT_IN.items()} == {
        name: labels - CONTEXT_NEEDS for name, labels in needs.items()
    }


def test_a_users_term_is_defined_by_the_docstring_that_rl_stored(arms):
    @dataclass
    class Short:
        """It pays for a
        short plan.

        This paragraph is for its author.
        """

        needs = frozenset({Need.GOLD_PLAN})
        score = None

    example = {"_target_": f"{next((ROOT / 'examples/reward').glob('*.py'))}:Grounded"}
    scheme = rewards.Scheme({"format": rewards.Weighted(factory("", example)()), "answer": rewards.Weighted(Short())})
    nodes = {"format": {"term": example}, "answer": {"term": {"_target_": "gone.py:Short", "most": 3, "key": "SECRET"}}}
    manifest = {"stages": {"rl": {"summary": {"terms": scheme.describe()}}}}
    run = replace(arms["grpo"][0], terms=facts.terms({"reward": {"terms": nodes}}, manifest))
    [said] = explanations({"a": [run]})
    assert said.terms["answer"].startswith(
        "It pays for a short plan. It is computed by gone.py:Short. Settings: most=3. It applies to questions with a "
        "gold plan."
    )
    assert "pays for names that come from" in said.terms["format"] and "every question" in said.terms["format"]
