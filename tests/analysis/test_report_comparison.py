"""The report of a comparison of rewards, on a screen, on a phone and on paper."""

from dataclasses import replace

import pytest
from playwright.sync_api import expect
from support.report_runs import answered, sampled_run

from apex.analysis.comparison import compare
from apex.analysis.report import comparison_report
from apex.analysis.report.curves import training
from apex.analysis.report.outcome import of_comparison

pytest_plugins = ["support.browser"]
FAILED = {"reward=judge seed=0": "the server did not answer"}


@pytest.fixture(scope="module")
def arms(world):
    """The arm that scores highest learnt nothing. Both call a term `answer`, and mean different things by it."""
    examples = world.evals["eval"]
    runs = {
        "reward=default": sampled_run(examples, steps=6, right=1),
        "reward=globalrag": sampled_run(examples, ["reward=globalrag"], steps=6, right=12, spread=0),
    }
    other = {row: answered(world.val, 4) for row in ("planner", "warm_start")}
    return {arm: [replace(run, sets={**run.sets, "other": other})] for arm, run in runs.items()}


@pytest.fixture(scope="module")
def report(arms, saved_page):
    record = compare(arms) | {"failed": FAILED, "command": ["compare", "reward=default,globalrag,judge", "name=a b"]}
    return saved_page(comparison_report("rewards", arms, record))


def test_a_comparison_opens_on_what_the_arms_share_and_on_arm_against_arm(visit, report):
    page = visit(report)
    expect(page.locator("#command code")).to_have_text("apex compare reward=default,globalrag,judge 'name=a b'")
    headline = page.locator("#outcome p").first
    expect(headline).to_contain_text("Under reward=globalrag, every group was tied")
    expect(headline).not_to_contain_text("highest")
    expect(page.locator("#outcome")).not_to_contain_text("RL helped: it is 83.3")
    figures = page.locator("#training figure")
    expect(figures.first.locator("figcaption")).to_have_text("RL: answer F1 on val, %")
    for title in ("RL: reward at fixed weights", "RL: reward on val", "Reward term: answer"):
        expect(figures.filter(has_text=title).locator(".legend")).to_have_text(["reward=default", "reward=globalrag"])
    expect(page.locator(".episode h4")).to_have_text(["reward=default", "reward=globalrag"])


def test_without_f1_on_val_the_first_plot_is_a_term_that_all_arms_define_alike(arms):
    def without_f1(run):
        return replace(run, metrics=[{key: line[key] for key in line if key != "val_f1"} for line in run.metrics])

    assert training({arm: [without_f1(run)] for arm, [run] in arms.items()})[0].title == "Reward term: format"


@pytest.mark.parametrize(("right", "words"), [(12, "b scores highest"), (2, "No arm can be told from another")])
def test_an_arm_is_named_highest_only_beyond_noise(arms, world, right, words):
    [run] = arms["reward=default"]
    rows = {"a": answered(world.evals["eval"], 1), "b": answered(world.evals["eval"], right)}
    rivals = {arm: [replace(run, sets={"eval": {"planner": lines}})] for arm, lines in rows.items()}
    headline = next(of_comparison(rivals, compare(rivals)))
    assert words in headline and ("highest" in headline) == (right == 12)


def test_a_failed_arm_and_an_arm_in_trouble_are_warned_of(visit, report):
    expect(visit(report).locator(".warning")).to_contain_text(
        [
            "reward=judge seed=0 failed, and is left out: the server did not answer",
            "reward=globalrag, seed 0: In steps 1 to 5, 100% of the groups were tied",
        ]
    )


def test_a_comparison_whose_arms_all_failed_says_so(visit, saved_page):
    page = visit(saved_page(comparison_report("none", {}, {"sets": {}, "failed": FAILED, "command": None})))
    expect(page.locator(".warning")).to_contain_text("the server did not answer")
    expect(page.locator("h2, #command")).to_have_count(0)


def test_each_eval_set_has_its_headline_its_scores_and_its_episodes(visit, report, world):
    page = visit(report)
    for name, examples in (("other", world.val), ("eval", world.evals["eval"])):
        expect(page.locator("#outcome")).to_contain_text(f"On {name}, the arms score")
        expect(page.locator("#scores h3", has_text=f"{name}: {len(examples)} questions")).to_have_count(1)
        page.select_option("#set", name)
        expect(page.locator("#episodes-list a")).to_contain_text([example.question for example in examples])


def test_no_cell_is_cut_off_on_a_phone(visit, report):
    page = visit(report)
    page.set_viewport_size({"width": 360, "height": 700})
    page.reload()
    edges = page.locator("#scores td").evaluate_all("cells => cells.map((c) => c.getBoundingClientRect().right)")
    assert min(edges) > 0 and max(edges) <= 360 and page.evaluate("document.documentElement.scrollWidth") <= 360
    expect(page.locator("td[data-column=verdict]").first).to_have_text("better")


def test_printing_draws_every_plot(visit, report):
    page = visit(report)
    drawn = "[...document.querySelectorAll('figure')].map((figure) => figure.querySelectorAll('.trace').length)"
    page.evaluate(f"addEventListener('beforeprint', () => (window.printed = {drawn}))")
    is_open = "document.querySelector('#episodes .reward').open"
    page.evaluate(f"addEventListener('beforeprint', () => (window.unfolded = {is_open}))")
    assert 0 in page.evaluate(drawn)
    page.pdf(page_ranges="1")
    assert len(printed := page.evaluate("window.printed")) > 20 and all(printed)
    assert page.evaluate(f"[window.unfolded, {is_open}]") == [True, False]
    page.locator("figure").last.scroll_into_view_if_needed()
    expect(page.locator("figure").last.locator(".trace").first).to_be_attached()
