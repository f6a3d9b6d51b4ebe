"""A user's own files as `_target_`s."""

import sys
from types import ModuleType

import pytest

from apex.config.plugins import forget_edited, resolve
from apex.config.targets import factory
from apex.core import InputError

TYPED = """
from __future__ import annotations
from dataclasses import dataclass
from typing import TYPE_CHECKING
from apex.training import SftSettings
if TYPE_CHECKING:
    from torch import Tensor

@dataclass
class Mine:
    samples: int
    sft: SftSettings
    unknown: Tensor | None = None
"""


@pytest.mark.parametrize("name", ["{}/edited_part.py:value", "edited_part.value"])
def test_an_edited_file_is_read_anew_by_the_next_run_and_not_in_the_middle_of_one(name, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    file, name = tmp_path / "edited_part.py", name.format(tmp_path)
    file.write_text("def value(): return 1")
    forget_edited()
    assert resolve(name)() == 1
    file.write_text("def value(): return 2")
    assert resolve(name)() == 1
    forget_edited()
    assert resolve(name)() == 2
    file.unlink()
    forget_edited()


def test_a_file_that_failed_to_load_is_tried_again(tmp_path):
    (file := tmp_path / "part.py").write_text("1 / 0")
    with pytest.raises(ZeroDivisionError):
        resolve(f"{file}:value")
    file.write_text("def value(): return 1")
    assert resolve(f"{file}:value")() == 1


def test_postponed_annotations_are_checked_and_converted(tmp_path):
    (tmp_path / "typed.py").write_text(TYPED)
    node = {"_target_": f"{tmp_path}/typed.py:Mine", "sft": {"optimizer": {"learning_rate": 1.0}}, "unknown": None}
    assert factory("mine", node | {"samples": 2})().sft.optimizer.learning_rate == 1
    with pytest.raises(InputError, match=r"mine\.samples is 'many'"):
        factory("mine", node | {"samples": "many"})


def test_code_that_could_not_reach_a_worker_is_refused_with_the_fix(tmp_path, monkeypatch):
    (tmp_path / "own_helper.py").write_text("")
    (tmp_path / "part.py").write_text("import own_helper")
    with pytest.raises(InputError, match="put the code in one file"):
        resolve(f"{tmp_path}/part.py:value")
    monkeypatch.setitem(sys.modules, "__main__", ModuleType("__main__"))  # As in a notebook.
    with pytest.raises(InputError, match="move it to a file"):
        resolve("__main__.value")
