"""The report in headless Chromium, opened from its file, with markup in every text that a user supplies."""

import re
import shutil
from dataclasses import replace

import pytest
from playwright.sync_api import expect, sync_playwright

from apex.analysis.comparison import compare
from apex.analysis.finished_run import FinishedRun
from apex.analysis.predictions import prediction
from apex.analysis.report import comparison_report
from apex.core import Episode, Passage, Plan, Round, StepResult

MARKUP = """</script><script>window.hit = 1</script><img src=x onerror="window.hit = 1"><!-- $x$ {{ 7*7 }}"""
BROWSER = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
pytestmark = pytest.mark.skipif(not BROWSER, reason="needs Chromium on the PATH")


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=BROWSER, args=QUIET)


@pytest.fixture
def visit(browser):
    """Fails the test if the page throws, runs a user's markup, or asks for anything."""
    page, faults = browser.new_page(offline=True), []
    page.on("pageerror", faults.append)
    page.on(
        "request", lambda request: request.url.partition("#")[0].endswith("report.html") or faults.append(request.url)
    )
    yield lambda path: page.goto(path.as_uri()) and page
    assert not faults and page.evaluate("window.hit") is None
    page.close()


@pytest.fixture(scope="module")
def examples(world):
    first, *rest = world.evals["eval"]
    return [replace(first, question=f"Who {MARKUP}?", plan=Plan(("A?", f"B {MARKUP}?", "#1 or #2?"))), *rest]


@pytest.fixture(scope="module")
def report(examples, tmp_path_factory):
    def line(number, example, right):
        passage = Passage(
            "p", MARKUP, f"{MARKUP} {'needle in hay' if number == 3 else 'hay in needle' * (number == 4)}"
        )
        steps = tuple(
            StepResult(k, text, MARKUP, (Round(MARKUP, (passage,)),)) for k, text in enumerate(example.plan.steps, 1)
        )
        episode = Episode(example.question, example.plan, steps=steps, answer=example.answers[0] if right else MARKUP)
        episode = Episode(example.question, None, MARKUP) if number == 1 and not right else episode
        faults = [] if right else ["reader"] if number else ["retriever", "reader"]
        judged = {"group": number, "blame": next(iter(faults), None), "faults": faults}
        judged |= {"missing_passages": [{"id": "m", "title": "Lost", "text": MARKUP}] * (number == 0)}
        judged |= {"gold_plan": ["Who owns the zeppelin?"]} if number == 5 else {}
        return prediction(example, episode) | judged | {"step_rewards": [{MARKUP: 0.25}] * len(steps)}

    def rollout(step, plan, reward):
        own = {"plan": plan, "answer": MARKUP, "steps": [], "reward": reward, "terms": {MARKUP: reward}}
        return {"step": step, "id": "q", "question": MARKUP, "advantage": reward - 0.5} | own

    def run(seed, right_from):
        logged = {"stage": "rl", "seconds": 1, "groups": 20, "tied_groups": 0.9, "format_rate": 1, "entropy": 1}
        logged |= {f"left_out/{MARKUP}": 18, "reward": 0.1}
        metrics = [logged | {"step": s, f"reward/{MARKUP}": s * seed, f"weight/{MARKUP}": 1 / s} for s in range(1, 6)]
        lines = [line(number, example, number >= right_from) for number, example in enumerate(examples)]
        sampled = [rollout(s, [MARKUP] * n, n - 1) for s, group in ((1, (1, 1, 2)), (5, (1, 2, 2))) for n in group]
        about = {"facts": {"Command": MARKUP}, "warnings": [MARKUP], "rollouts": sampled}
        return FinishedRun("run", seed, "planner", {MARKUP: {"planner": lines}}, metrics, **about)

    arms = {f"{MARKUP} n={n}": [run(seed, n) for seed in (0, 1)] for n in (4, 2, 0)}
    path = tmp_path_factory.mktemp("page") / "report.html"
    path.write_text(comparison_report(MARKUP, arms, compare(arms) | {"failed": {MARKUP: MARKUP}}), encoding="utf-8")
    return path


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
        "#episodes h3",
        ".node:has-text('B ')",
    )
    for selector in (*texts, ".passage", ".missing", ".query", ".step .chip", ".rollout td"):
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
    expect(figure.locator(".hovertext")).to_contain_text(f"{MARKUP}, step 3: 0.05")
    expect(figure.locator(".hovertext")).to_contain_text("2 of 20 questions")
    figure.get_by_role("checkbox").first.press("Space")
    expect(figure.locator(".bars .point")).to_have_count(0)
    figure.locator("summary").press("Enter")
    expect(figure.locator("li")).to_have_count(10)
    expect(page.locator("figure", has_text="Reward term")).to_contain_text("only 2 of a step's 20 questions")
    expect(page.locator(".warning", has_text="90% of the groups were tied")).to_have_count(6)


def test_a_question_is_shown_under_two_arms_with_its_graphs_beside_the_gold_plans(visit, report):
    page = visit(report)
    expect(page.locator(".episode h4")).to_have_text([f"{MARKUP} n=4, seed 0", f"{MARKUP} n=2, seed 0"])
    expect(page.locator("#episodes .graph")).to_have_count(3)
    expect(page.locator(".gold .node")).to_have_count(3)
    expect(page.locator(".gold path[d]")).to_have_count(2)
    edges = page.locator(".gold path").evaluate_all("paths => paths.map(p => p.getBBox().x + p.getBBox().width)")
    assert max(edges) <= page.locator(".gold .node").first.evaluate("node => node.offsetLeft")
    expect(page.locator(".verdict").first).to_have_text("wrong; blame: retriever and reader")
    expect(page.locator(".missing").first).to_contain_text("Lost")
    page.select_option("#second", "nothing")
    expect(page.locator(".episode")).to_have_count(1)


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
    expect(page.locator("#episodes h3")).to_have_text(listed(page)[-1])
    page.select_option("#hops", "any")
    for query, expected in {"NEEDLE  in": [3], "needle hay": [3, 4], '"needle hay"': [], "the zeppelin": [5]}.items():
        page.fill("#search", query)
        assert listed(page) == [questions[number] for number in expected]
    page.fill("#search", "nowhere (")
    expect(page.locator("#episodes-detail")).to_have_text("No question meets these filters.")


def test_the_address_holds_the_state_and_the_keyboard_moves_through_the_list(visit, report, examples):
    page = visit(report)
    page.select_option("#filter", "wrong")
    page.locator("#search").press("Tab")
    for _ in range(2):
        page.keyboard.press("ArrowDown")
    expect(page.locator("#episodes h3")).to_have_text(examples[2].question)
    page.select_option("#filter", "right")
    page.go_back()
    page.reload()
    expect(page.locator("#filter")).to_have_value("wrong")
    expect(page.locator("#episodes h3")).to_have_text(examples[2].question)


def test_a_group_of_rollouts_stands_side_by_side_and_beside_its_question_later_on(visit, report):
    page = visit(report)
    expect(page.locator(".when")).to_have_text(["At step 1", "The same question at step 5"])
    expect(page.locator(".group").first.locator("h4")).to_have_text(["advantage +0.50", "advantage -0.50"])
    expect(page.locator(".rollout").nth(1)).to_contain_text("sampled 2 times")
    page.select_option("#step", "5")
    expect(page.locator(".rollout tr").nth(1).locator("td")).to_have_text([MARKUP, "1.00", "0.20"])


def test_a_real_runs_report_says_what_came_of_which_run_and_fits_a_phone(visit, run):
    page = visit(run / "report.html")
    sections = ["Scores", "Training", "Rollouts", "Kinds of question", "Blame", "Cost", "Episodes"]
    expect(page.locator("h2")).to_have_text(sections)
    expect(page.locator("#outcome")).to_contain_text(re.compile("[Pp]lanning (helped|hurt).*RL (helped|hurt)"))
    expect(page.locator(".facts code")).to_contain_text("apex train experiment=smoke")
    for table in page.locator(".table").all():
        columns = {name for name in table.locator("th").all_inner_texts()[1:] if "(n=" not in name}
        assert columns <= set(table.locator("dt").all_inner_texts())
    page.select_option("#second", "gold_plan")
    expect(page.locator(".episode").last.locator(".step").first).to_contain_text("plan_quality 1.00")
    expect(page.locator(".episode").last.locator(".scores")).to_contain_text("plan F1 100.0")
    page.set_viewport_size({"width": 360, "height": 700})
    page.reload()
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
