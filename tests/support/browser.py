"""Fixtures that open reports in headless Chromium, and a comparison with markup in every text that a user supplies."""

import shutil
from dataclasses import replace

import pytest
from playwright.sync_api import sync_playwright

from apex.analysis.comparison import compare
from apex.analysis.report import comparison_report
from apex.core import Plan
from support.report_runs import MARKUP, marked_up_run

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@pytest.fixture(scope="module")
def browser():
    """It lasts for one file of tests, since Playwright's event loop would disturb those of other tests."""
    if not CHROMIUM:
        pytest.skip("needs Chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET)


@pytest.fixture
def visit(browser):
    """Fails the test if the page throws, runs a user's markup, or asks for anything.

    The window is low, so that no plot is drawn, which is slow, until a test scrolls to it.
    """
    page, faults = browser.new_page(offline=True, viewport={"width": 1280, "height": 400}), []
    page.on("pageerror", faults.append)
    page.on(
        "request", lambda request: request.url.partition("#")[0].endswith("report.html") or faults.append(request.url)
    )
    yield lambda path, address="": page.goto(path.as_uri() + address) and page
    assert not faults and page.evaluate("window.hit") is None
    page.close()


@pytest.fixture(scope="session")
def saved_page(tmp_path_factory):
    """Gives a function that writes a page, and returns its path."""

    def save(html):
        path = tmp_path_factory.mktemp("page") / "report.html"
        path.write_text(html, encoding="utf-8")
        return path

    return save


@pytest.fixture(scope="session")
def marked_up_examples(world):
    first, *rest = world.evals["eval"]
    return [replace(first, question=f"Who {MARKUP}?", plan=Plan(("A?", f"B {MARKUP}?", "#1 or #2?"))), *rest]


@pytest.fixture(scope="session")
def marked_up_report(marked_up_examples, saved_page):
    arms = {f"{MARKUP} n={n}": [marked_up_run(marked_up_examples, seed, n) for seed in (0, 1)] for n in (4, 2, 0)}
    record = compare(arms) | {"failed": {MARKUP: MARKUP}, "command": ["compare", MARKUP]}
    return saved_page(comparison_report(MARKUP, arms, record))
