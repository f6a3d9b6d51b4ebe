"""The report in headless Chromium, opened from its file, with markup in every text that a user supplies."""

import re

import pytest
from playwright.sync_api import expect
from support.report_runs import MARKUP
from support.two_fathers import ANN, EXAMPLE, OTHER, PLAN, episode

from apex.analysis.blame import _plan_fault, blame_columns
from apex.analysis.comparison import compare
from apex.analysis.finished_run import FinishedRun
from apex.analysis.predictions import missing_passages, prediction
from apex.analysis.report import comparison_report
from apex.core import Plan

pytest_plugins = ["support.browser"]


@pytest.fixture
def report(marked_up_report):
    return marked_up_report


@pytest.fixture
def examples(marked_up_examples):
    return marked_up_examples


def listed(page):
    return page.locator("#episodes-list a > span:last-child").all_inner_texts()


def test_markup_stays_text_and_every_plot_is_drawn(visit, report):
    page = visit(report)
    texts = (
        "h1",
        "#outcome",
        ".warning",
        ".facts code",
        ".table h3",
        ".legend",
        "#episodes-detail h3",
        ".node:has-text('B ')",
    )
    for selector in (*texts, ".passage", ".missing", ".query", ".step .chip", ".rollout td", ".fault", ".reward dd"):
        expect(page.locator(selector).first).to_contain_text(MARKUP)
    for figure in page.locator("figure").all():
        figure.scroll_into_view_if_needed()
        expect(figure.locator(".trace").first).to_be_attached()
    titles = {title.replace(MARKUP, "_") for title in page.locator("figcaption").all_inner_texts()}
    assert titles >= {"_: F1 between arms", "_: F1 against n", "Reward term: _", "_: wrong answers, by blame"}


def test_a_curve_shows_its_values_and_sample_size_and_a_series_can_be_hidden(visit, report):
    page = visit(report)
    figure = page.locator("figure", has_text="RL: reward as trained on").first
    figure.scroll_into_view_if_needed()
    figure.locator(".bars .point").nth(2).hover(force=True)
    expect(figure.locator(".hovertext")).to_contain_text(f"{MARKUP}: 0.05")
    expect(figure.locator(".hovertext")).to_contain_text("2 of 20 questions")
    figure.get_by_role("checkbox").first.press("Space")
    expect(figure.locator(".bars .point")).to_have_count(0)
    figure.locator("summary").press("Enter")
    expect(figure.locator("li")).to_have_count(5)
    expect(page.locator("figure", has_text="Reward term")).to_contain_text("only 2 of a step's 20 questions")


def test_a_question_is_shown_under_two_arms_with_its_graphs_beside_the_gold_plans(visit, report):
    page = visit(report)
    expect(page.locator(".episode h4")).to_have_text([f"{MARKUP} n=4, seed 0", f"{MARKUP} n=2, seed 0"])
    expect(page.locator("#episodes .graph")).to_have_count(3)
    nodes, edges = ([e.bounding_box() for e in page.locator(f"#episodes .gold .{k}").all()] for k in ("node", "edge"))
    assert len(nodes) == 3 and all(edge["x"] + edge["width"] <= nodes[0]["x"] for edge in edges)

    def step_at(y):
        return next(number for number, node in enumerate(nodes, 1) if 0 < y - node["y"] < node["height"])

    assert {(step_at(edge["y"]), step_at(edge["y"] + edge["height"])) for edge in edges} == {(1, 3), (2, 3)}
    expect(page.locator(".verdict").first).to_have_text("wrong; blame: retriever at step 1 and reader at step 2")
    expect(page.locator(".missing").first).to_contain_text("Lost")
    page.select_option("#second", "no other row")
    expect(page.locator(".episode")).to_have_count(1)


def test_a_blamed_answer_marks_the_step_at_fault_and_gives_the_reason(visit, saved_page):
    wrong_plan = Plan((PLAN.steps[0], "Who is the mother of Bo Fox?", PLAN.steps[2]))
    answers = zip(wrong_plan.steps, ("Ivan", "Eva", "yes"), ((ANN,), (OTHER,), ()), strict=True)
    wrong = episode(*answers, plan=wrong_plan)
    blamed = blame_columns([[_plan_fault(EXAMPLE, wrong, "The gold plan gives the right answer")]])
    line = prediction(EXAMPLE, wrong) | {key: column[0] for key, column in blamed.items()} | {"group": 0}
    line |= {"missing_passages": missing_passages(EXAMPLE, wrong)}
    arms = {"a": [FinishedRun("run", 0, "planner", {"eval": {"planner": [line]}}, [])]}
    page = visit(saved_page(comparison_report("", arms, compare(arms) | {"failed": {}})))
    expect(page.locator(".verdict")).to_have_text("wrong; blame: planner at step 2")
    expect(page.locator(".node.at-fault")).to_contain_text("2. Who is the mother of Bo Fox?")
    expect(page.locator(".step.at-fault .fault")).to_have_text(
        "The planner is at fault. The gold plan gives the right answer. Step 2 goes astray: the gold plan asks "
        "“Who is the father of Bo Fox?”"
    )
    red = page.locator(".verdict").evaluate("verdict => getComputedStyle(verdict).color")
    expect(page.locator(".step.at-fault")).to_have_css("border-left-color", red)
    expect(page.locator(".missing")).not_to_have_css("border-left-color", red)


def test_filters_and_search_narrow_the_list(visit, report, examples):
    page, questions = visit(report), [example.question for example in examples]
    for outcome, expected in {
        "blame: reader": slice(4),
        "several faults": slice(1),
        "only the second is right": slice(2, 4),
        "invalid plan": slice(1, 2),
    }.items():
        page.select_option("#filter", outcome)
        assert listed(page) == questions[expected]
    expect(page.locator("#episodes-detail")).to_contain_text(f"No valid plan: {MARKUP}")
    page.select_option("#filter", "any")
    page.select_option("#hops", "2")
    assert listed(page) == [e.question for number, e in enumerate(examples) if len(e.plan) == 2 and number != 5]
    page.locator("#episodes-list a").last.click()
    expect(page.locator("#episodes-detail h3")).to_have_text(listed(page)[-1])
    page.select_option("#hops", "any")
    for query, expected in {"NEEDLE  in": [3], "needle hay": [3, 4], '"needle hay"': [], "the zeppelin": [5]}.items():
        page.fill("#search", query)
        assert listed(page) == [questions[number] for number in expected]
    page.fill("#search", "nowhere (")
    expect(page.locator("#episodes-detail")).to_have_text("No question meets these filters.")


def test_a_group_of_rollouts_stands_side_by_side_and_beside_its_question_later_on(visit, report):
    page = visit(report)
    expect(page.locator(".when")).to_contain_text(["At step 1", "For the same question at step 5"])
    expect(page.locator(".when + .group").first.locator("h4")).to_have_text(["advantage +0.667", "advantage -0.333"])
    expect(page.locator(".rollout").nth(1)).to_contain_text("2 of the 3 plans")
    page.select_option("#step", "5")
    expect(page.locator(".rollout tr").nth(1).locator("td")).to_have_text([MARKUP, "1.000", "0.200", "0.200"])


def test_a_real_runs_report_says_what_came_of_which_run_and_fits_a_phone(visit, run):
    page = visit(run / "report.html")
    sections = ["Scores", "Training", "Rollouts", "Kinds of question", "Blame", "Cost", "Episodes"]
    expect(page.locator("h2")).to_have_text(sections)
    expect(page.locator("#outcome")).to_contain_text(re.compile("[Pp]lanning (helped|hurt).*RL (helped|hurt)"))
    expect(page.locator(".facts code")).to_contain_text("apex train experiment=smoke")
    for table in page.locator(".table").all():
        columns = {name for name in table.locator("th").all_inner_texts()[1:] if "(n=" not in name}
        assert columns <= set(table.locator("dt").all_inner_texts())
    expect(page.locator("#training .reward")).to_contain_text("The algorithm is GRPO, with self-imitation.")
    expect(page.locator("#rollouts-detail")).to_contain_text("gold answer: ")
    notes = page.evaluate("data.runs[0].groups.map((group) => group.note)")
    assert "" in notes and set(notes) <= {"", "The group is tied, and taught nothing."}
    page.select_option("#filter", "blame: planner")
    expect(page.locator(".episode").first.locator(".fault").last).to_contain_text("The planner is at fault. The ")
    page.select_option("#filter", "any")
    page.select_option("#second", "gold_plan")
    expect(page.locator(".episode").last.locator(".step").first).to_contain_text("plan_quality 1.00")
    expect(page.locator(".episode").last.locator(".scores")).to_contain_text("plan F1 100.0")
    page.set_viewport_size({"width": 360, "height": 700})
    page.reload()
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
