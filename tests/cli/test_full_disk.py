"""A disk that fills up gives a short error, leaves every file whole, and lets the same command finish later."""

import resource
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest
from conftest import APEX, TESTS, apex, write_lines

from apex.core import InputError
from apex.io.storage import write_files
from apex.runs.indexing import open_index

FULL = "the disk is full; free some space"


@contextmanager
def room_for(size):
    """Have the system refuse to let a file grow past `size` bytes, in this process and those that it starts."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def test_files_that_belong_together_are_replaced_together_or_not_at_all(tmp_path):
    write_files({tmp_path / name: "old" for name in "abc"})
    with pytest.raises(InputError, match=f"b: {FULL}"), room_for(100):
        write_files({tmp_path / "a": "new", tmp_path / "b": "new" * 100, tmp_path / "c": "new"})
    assert contents(tmp_path) == dict.fromkeys("abc", b"old")


@pytest.mark.parametrize("size", [0, 2_000, 60_000, 80_000])
def test_an_index_stops_at_any_file_and_resumes(tmp_path, capsys, size):
    rows = [{"id": str(i), "text": " ".join(f"w{i}x{j}" for j in range(500))} for i in range(10)]
    command = ("index", write_lines(tmp_path / "corpus.jsonl", rows), f"out={tmp_path / 'index'}")
    with room_for(size):
        status = apex(*command)
    assert status == 2 and FULL in capsys.readouterr().err
    assert apex(*command) == 0
    assert open_index(tmp_path / "index").search(["w7x3"], 1)[0][0].passage.id == "7"


def test_a_comparison_keeps_its_tables_and_its_report(run, tmp_path, capsys):
    command = ("compare", run, f"out={tmp_path}")
    assert apex(*command) == 0
    before = contents(tmp_path)
    for again in (command, ("report", tmp_path)):
        with room_for(50_000):
            status = apex(*again)
        assert status == 2 and f"report.html: {FULL}" in capsys.readouterr().err
        assert contents(tmp_path) == before


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_output_that_does_not_fit_is_one_line_of_error():
    with open("/dev/full", "w") as full:
        command = [APEX, "check", TESTS / "data" / "cases" / "gold.csv"]
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True, check=False)
    assert done.returncode == 2 and done.stderr == f"apex check: {FULL}, and the same command resumes\n"


def test_a_grid_stops_and_blames_no_run(recipe, tmp_path, capsys):
    with room_for(2_000):
        status = apex("compare", *recipe, "runtime=inline", "seed=0,1", f"out={tmp_path}")
    assert status == 2 and FULL in capsys.readouterr().err
    assert not list(tmp_path.glob("*.failed.txt")) and not (tmp_path / "comparison.md").exists()
