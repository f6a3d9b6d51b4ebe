"""Reports that are drawn from stored folders: those of earlier releases, and that of a run which is still training."""

import json
import tarfile

import pytest
from conftest import TESTS, read_lines, write_lines
from playwright.sync_api import expect
from released import store

from apex.runs.finished import write_report
from apex.runs.folder import RunFolder

pytest_plugins = ["support.browser"]


def unpacked(release, home):
    with tarfile.open(TESTS / "released" / f"{release}.tar.xz") as archive:
        archive.extractall(home, filter="data")
    store.rewrite(home, store.HOME, str(home))
    return RunFolder(home / "planner")


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
def test_an_earlier_releases_run_has_a_whole_report_that_says_what_was_not_stored(visit, release, tmp_path):
    write_report(folder := unpacked(release, tmp_path))
    page = visit(folder.report)
    sections = ["Scores", "Training", "Rollouts", "Kinds of question", "Blame", "Cost", "Episodes"]
    expect(page.locator("h2")).to_have_text(sections)
    expect(page.locator("#training .reward")).to_contain_text("against the gold answer. Settings: metric=f1.")
    expect(page.locator("#training .algorithm")).to_contain_text("The algorithm is GRPO")
    expect(page.locator("#rollouts-detail")).to_contain_text("did not store the gold answers")
    expect(page.locator(".fault").first).to_contain_text("did not store the step")


def test_a_run_that_is_still_training_shows_its_finished_steps_and_runs_no_code_that_it_names(visit, tmp_path):
    folder = unpacked("0.2.0", tmp_path)
    manifest, config, metrics = (folder.path / name for name in ("manifest.json", "config.yaml", "metrics.jsonl"))
    stored = json.loads(manifest.read_text())
    stages = {name: entry for name, entry in stored["stages"].items() if name not in ("evaluate", "report")}
    manifest.write_text(json.dumps(stored | {"stages": stages | {"rl": {"done": False, "seconds": 0}}}))
    write_lines(metrics, [line for line in read_lines(metrics) if (line["stage"], line["step"]) != ("rl", 2)])
    (code := tmp_path / "mine.py").write_text("raise SystemExit('it was imported')")
    named = config.read_text().replace("rewards.Answer", f"{code}:Mine")
    config.write_text(named.replace("apex.training.group_advantages", f"{code}:ranks"))
    write_report(folder)
    page = visit(folder.report)
    expect(page.locator("#outcome")).to_contain_text("no scores yet. It has reached step 1 of the stage rl.")
    expect(page.locator("h2")).to_have_text(["Training", "Rollouts"])
    expect(page.locator("#training .reward")).to_contain_text("mine.py:Mine")
    expect(page.locator("#training .algorithm")).to_contain_text("mine.py:ranks, which the report does not run")
    expect(page.locator("#rollouts-count")).to_contain_text("2 of 2 groups")
