"""The report in headless Chromium, opened from its file, with markup in every text that a user supplies."""

import shutil
from dataclasses import replace

import pytest
from playwright.sync_api import expect, sync_playwright

from apex.analysis.comparison import FinishedRun, compare
from apex.analysis.predictions import prediction
from apex.analysis.report import comparison_report
from apex.analysis.report.plots import pair_labels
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
    page.on("request", lambda request: request.url.endswith("report.html") or faults.append(request.url))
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
        passage = Passage("p", MARKUP, f"{MARKUP} {'needle' if number == 3 else ''}")
        steps = tuple(
            StepResult(k, text, MARKUP, (Round(MARKUP, (passage,)),)) for k, text in enumerate(example.plan.steps, 1)
        )
        episode = Episode(example.question, example.plan, steps=steps, answer=example.answers[0] if right else MARKUP)
        episode = Episode(example.question, None, MARKUP) if number == 1 and not right else episode
        judged = {"group": number, "blame": None if right else "reader", "step_rewards": [{MARKUP: 0.25}] * len(steps)}
        return prediction(example, episode) | judged

    def run(seed, right_from):
        metrics = [{"stage": "rl", "step": s, f"reward/{MARKUP}": s * seed, f"weight/{MARKUP}": 1 / s} for s in (1, 2)]
        lines = [line(number, example, number >= right_from) for number, example in enumerate(examples)]
        return FinishedRun("run", seed, "planner", {MARKUP: {"planner": lines}}, [m | {"seconds": 1} for m in metrics])

    arms = {f"{MARKUP} n={n}": [run(seed, n) for seed in (0, 1)] for n in (4, 2, 0)}
    path = tmp_path_factory.mktemp("page") / "report.html"
    path.write_text(comparison_report(MARKUP, arms, compare(arms) | {"failed": {MARKUP: MARKUP}}), encoding="utf-8")
    return path


def test_markup_stays_text_and_every_plot_loads(visit, report):
    page = visit(report)
    for selector in (
        "h1",
        ".failed",
        "caption",
        "#detail h3",
        ".node:has-text('B ')",
        ".passage",
        ".query",
        ".step .chip",
    ):
        expect(page.locator(selector).first).to_contain_text(MARKUP)
    plots = page.locator("img").evaluate_all("images => images.map(image => [image.alt, image.naturalWidth > 0])")
    assert all(loaded for _, loaded in plots)
    assert [title.replace(MARKUP, "_") for title, _ in plots] == [
        "_: F1 between arms",
        "_: F1 against n",
        "Reward term: _",
        "_: wrong answers, by blame",
    ]


def test_a_question_is_shown_under_two_arms_with_its_graphs_beside_the_gold_plans(visit, report):
    page = visit(report)
    expect(page.locator(".episode h4")).to_have_text([f"{MARKUP} n=4, seed 0", f"{MARKUP} n=2, seed 0"])
    expect(page.locator(".graph")).to_have_count(3)
    assert [level.locator(".node").count() for level in page.locator(".gold .level").all()] == [2, 1]
    expect(page.locator(".gold path[d]")).to_have_count(2)
    page.select_option("#second", "nothing")
    expect(page.locator(".episode")).to_have_count(1)


def test_filters_and_search_narrow_the_list(visit, report, examples):
    page, listed = visit(report), lambda: page.locator("#list button > span:last-child").all_inner_texts()
    questions = [example.question for example in examples]
    for outcome, expected in {
        "blame: reader": slice(4),
        "only the second is right": slice(2, 4),
        "invalid plan": slice(1, 2),
    }.items():
        page.select_option("#outcome", outcome)
        assert listed() == questions[expected]
    expect(page.locator("#detail")).to_contain_text(f"No valid plan: {MARKUP}")
    page.select_option("#outcome", "any")
    page.select_option("#hops", "2")
    assert listed() == [example.question for example in examples if len(example.plan) == 2]
    page.locator("#list button").last.click()
    expect(page.locator("#detail h3")).to_have_text(listed()[-1])
    page.select_option("#hops", "any")
    page.fill("#search", "NEEDLE")
    assert listed() == [questions[3]]
    page.fill("#search", "nowhere (")
    expect(page.locator("#detail")).to_have_text("No question meets these filters.")


def test_a_real_runs_report_has_every_section_and_each_steps_rewards(visit, run):
    page = visit(run / "report.html")
    expect(page.locator("h2")).to_have_text(["Scores", "Training", "Kinds of question", "Blame", "Cost", "Episodes"])
    page.select_option("#second", "gold_plan")
    expect(page.locator(".episode").last.locator(".step").first).to_contain_text("plan_quality 1.00")


def test_long_pairs_with_one_baseline_keep_their_labels_apart():
    arms = [f"rl.max_questions=25 reward={reward}" for reward in ("default", "outcome")]
    baseline = "rl.max_questions=400 reward=default"
    assert pair_labels([f"{arm} - {baseline}" for arm in arms]) == (arms, f"points above\n{baseline}")
    assert pair_labels(["a - b", "a - c"]) == (["a - b", "a - c"], "points")
