"""The report keeps a reader's place under Back, and the focus follows its links."""

import pytest
from playwright.sync_api import expect
from support.report_runs import answered

from apex.analysis.comparison import compare
from apex.analysis.finished_run import FinishedRun
from apex.analysis.report import comparison_report

pytest_plugins = ["support.browser"]
PLACE = "[scrollY, document.getElementById('episodes-list').scrollTop]"


@pytest.fixture(scope="module")
def report(world, saved_page):
    lines = answered([example for example in world.train if example.plan], 30)
    arms = {"a": [FinishedRun("run", 0, "planner", {"eval": {"planner": lines}}, [])]}
    return saved_page(comparison_report("long", arms, compare(arms) | {"failed": {}}))


def test_back_shows_the_list_as_it_was(visit, report):
    page = visit(report)
    page.get_by_role("link", name="Scores").click()
    first, link = page.locator("#episodes-detail h3").inner_text(), page.locator("#episodes-list a").nth(40)
    link.scroll_into_view_if_needed()
    place = page.evaluate(PLACE)
    assert min(place) > 0
    link.click()
    expect(page.locator("#episodes-detail h3")).not_to_have_text(first)
    page.locator("#episodes-list a").last.click()
    page.go_back()
    page.go_back()
    expect(page.locator("#episodes-detail h3")).to_have_text(first)
    assert page.evaluate(PLACE) == place
    page.reload()
    assert page.evaluate(PLACE) == place


def test_each_search_is_one_entry_of_the_history(visit, report):
    page = visit(report)
    field = page.locator("#search")
    field.press_sequentially("who")
    field.select_text()
    field.press_sequentially("film")
    for _ in "film":
        field.press("Backspace")
    field.press_sequentially("city")
    for earlier in ("film", "who", ""):
        page.go_back()
        expect(field).to_have_value(earlier)


def test_the_focus_follows_a_sections_link_and_reaches_the_episode(visit, report):
    page = visit(report)
    page.get_by_role("link", name="Episodes").press("Enter")
    expect(page.locator("#episodes h2")).to_be_focused()
    expect(page.locator("#episodes h2")).to_be_in_viewport()
    for stop in ("#set", "#first"):
        page.keyboard.press("Tab")
        expect(page.locator(stop)).to_be_focused()
    page.select_option("#filter", "wrong")
    page.locator("#search").press("Tab")
    for key in ("ArrowDown", "ArrowDown", "Tab"):
        page.keyboard.press(key)
    expect(page.locator("#episodes-detail")).to_be_focused()
    third = page.locator("#episodes-list a > span:last-child").nth(2).inner_text()
    shared = "#" + page.url.partition("#")[2]
    for address, focused in (("#kinds", "#kinds h2"), ("#at=cost", "#cost h2"), (shared, "#episodes-detail")):
        page.goto("about:blank")
        visit(report, address)
        expect(page.locator(focused)).to_be_focused()
        expect(page.locator(focused)).to_be_in_viewport()
    expect(page.locator("#filter")).to_have_value("wrong")
    expect(page.locator("#episodes-detail h3")).to_have_text(third)
    page.set_viewport_size({"width": 390, "height": 700})
    page.goto("about:blank")
    expect(visit(report, shared).locator("#episodes-detail h3")).to_be_in_viewport()
