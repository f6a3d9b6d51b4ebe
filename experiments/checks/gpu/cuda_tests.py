"""The part that runs `tests/models/test_cuda.py`. A test that is skipped has not passed."""

import os
from collections import Counter
from pathlib import Path

import pytest

from experiments.checks.gpu.options import CheckFailed, Options, Record

_TESTS = Path(__file__).resolve().parents[3] / "tests" / "models" / "test_cuda.py"
_CHOSEN = {"full": "", "small": "not graph", "toy": "qwen2 and bfloat16 and (gspo or off_policy or sft_has or dpo)"}
"""Each size's tests, as an expression for `pytest -k`."""
_MESSAGE_CHARACTERS = 3000


class Outcomes:
    """A pytest plug-in that records how each test ended, with the message of each that did not pass."""

    def __init__(self, record: Record) -> None:
        self._record = record
        self.outcomes: dict[str, str] = {}
        self.messages: dict[str, str] = {}

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.passed:
            self._add(report)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when == "call" or not report.passed:
            self._add(report)

    def _add(self, report: pytest.CollectReport | pytest.TestReport) -> None:
        name = report.nodeid.rpartition("::")[2]
        self.outcomes[name] = report.outcome
        if not report.passed:
            self.messages[name] = report.longreprtext[-_MESSAGE_CHARACTERS:]
        counts = Counter(self.outcomes.values())
        totals = {outcome: counts[outcome] for outcome in ("passed", "failed", "skipped")}
        self._record(totals | {"messages": self.messages, "tests": self.outcomes})


def check(options: Options, record: Record) -> None:
    os.environ["APEX_TEST_DEVICE"] = options.device
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"  # The machine's other plug-ins have no say in the result.
    plugin = Outcomes(record)
    status = pytest.main([str(_TESTS), "--tb=short", "-p", "no:cacheprovider", "-k", _CHOSEN[options.size]], [plugin])
    if plugin.messages:
        raise CheckFailed(f"{len(plugin.messages)} of {len(plugin.outcomes)} tests failed or were skipped")
    if status != pytest.ExitCode.OK:
        raise CheckFailed(f"pytest ended with status {int(status)}; its output says why")
