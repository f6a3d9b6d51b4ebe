"""Time how long Chromium takes to open a run's report, and a comparison's, with 12,000 episodes."""

import argparse
import shutil
import statistics
import tempfile
import time
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path
from typing import Any

from playwright.sync_api import sync_playwright

from apex.analysis.comparison import compare
from apex.analysis.finished_run import FinishedRun
from apex.analysis.report import comparison_report, run_report
from apex.core.errors import require
from apex.runs.finished import MOST_ROLLOUTS, read_finished, read_results
from apex.runs.folder import RunFolder
from experiments.benchmarks.harness import hardware
from experiments.benchmarks.harness.options import positive, run

_QUESTIONS = 6000
"""Enough to fill a report that has two rows. The report itself leaves out the rest."""
_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
_COUNT = """JSON.parse(document.getElementById("data").textContent).sets[0].views.flatMap(v => v.episodes).length"""


def measure(options: argparse.Namespace) -> dict[str, Any]:
    folder = RunFolder(options.run)
    large = _repeated(read_finished(folder, MOST_ROLLOUTS))
    arms = {arm: [replace(large, seed=seed) for seed in (0, 1)] for arm in ("a", "b")}
    pages = {
        "run": run_report("run", large, read_results(folder)),
        "comparison": comparison_report("comparison", arms, compare(arms) | {"failed": {}}),
    }
    opened = {name: _open(page, options.repeats) for name, page in pages.items()}
    return {"pages": opened, "hardware": hardware.describe("cpu")}


def _repeated(finished: FinishedRun) -> FinishedRun:
    """Return the run with its first eval set alone, whose questions are repeated under new ids."""
    name, rows = next(iter(finished.sets.items()))
    repeated = {
        row: [line | {"id": str(n)} for n, line in enumerate(islice(cycle(lines), _QUESTIONS))]
        for row, lines in rows.items()
    }
    return replace(finished, sets={name: repeated})


def _open(html: str, repeats: int) -> dict[str, Any]:
    """Open the page in new tabs, and return the median time until its episodes are listed."""
    chromium, seconds = shutil.which("chromium"), []
    require(bool(chromium), "needs chromium on the PATH")
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        path = Path(folder, "report.html")
        path.write_text(html, encoding="utf-8")
        browser = playwright.chromium.launch(executable_path=chromium, args=_QUIET)
        for _ in range(repeats):
            with browser.new_page(offline=True) as page:
                started = time.perf_counter()
                page.goto(path.as_uri())
                page.locator("#episodes-list a").first.wait_for()
                seconds.append(time.perf_counter() - started)
                episodes = page.evaluate(_COUNT)
        return {"episodes": episodes, "megabytes": path.stat().st_size / 1e6, "seconds": statistics.median(seconds)}


def show(result: dict[str, Any]) -> str:
    return "\n".join(
        f"{name:12}{page['seconds']:5.2f} s for {page['episodes']:,} episodes in {page['megabytes']:.0f} MB"
        for name, page in result["pages"].items()
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, help="a finished run, such as that of `make run`")
    parser.add_argument("--repeats", type=positive, default=5, help="(5)")
    run(parser, measure, show)
