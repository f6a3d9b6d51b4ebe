import logging
import os

import pytest

from apex.core import progress
from apex.core.process import set_default_variables


def test_a_log_line_has_the_time_left_at_the_pace_since_the_job_resumed(monkeypatch):
    clock, lines = iter([0, 0, 5, 20, 200, 201]), []
    monkeypatch.setattr(progress, "time", type("Clock", (), {"monotonic": lambda: next(clock)}))
    monkeypatch.setattr(progress.log, "info", lines.append)
    monkeypatch.setattr(logging.getLogger("apex"), "handlers", [])
    with progress.progress("rl") as report:
        for done in (50, 51, 54, 90, 100):
            report(done, 100, "loss 5%")
    assert lines == ["rl 54/100 (4 min left) loss 5%", "rl 90/100 (50 s left) loss 5%", "rl 100/100 loss 5%"]
    assert progress.duration(7490) == "2 h 5 min"


@pytest.mark.parametrize(("own", "expected"), [({}, "PASSIVE"), ({"OMP_WAIT_POLICY": "ACTIVE"}, "ACTIVE")])
def test_idle_threads_sleep_unless_the_user_has_chosen(own, expected, monkeypatch):
    monkeypatch.setattr(os, "environ", dict(own))
    set_default_variables()
    assert os.environ["OMP_WAIT_POLICY"] == expected and ("GOMP_SPINCOUNT" in os.environ) == (not own)
