"""A method is its folder: nothing else names it, and the rest works without it."""

import os
import re
import shutil
import subprocess
import sys

import pytest
from conftest import ROOT, continuing, results

METHODS = sorted(path.parent.name for path in (ROOT / "apex/methods").glob("*/__init__.py"))
PACKAGES = ("apex", "conf", "envs", "rewards")


def recipes(method):
    """Return the method's experiments, whose names begin with its own."""
    return list((ROOT / "conf/experiment").glob(f"{method}*.yaml"))


def test_no_shared_module_or_base_config_names_a_method():
    words = re.compile(r"apex\.methods\.\w|corag|pro[-_]?step|deft|decision[-_]?rank|replan|decider|\bprm\b", re.I)
    allowed = (ROOT / "apex/methods", ROOT / "conf/experiment", ROOT / "apex/config/migrations.py")
    paths = [p for name in PACKAGES for p in (ROOT / name).rglob("*") if p.suffix in (".py", ".yaml", ".j2")]
    shared = [path for path in paths if not any(map(path.is_relative_to, allowed))]
    assert len(shared) > 100 and len(METHODS) >= 6
    assert {str(path.relative_to(ROOT)): found for path in shared if (found := words.findall(path.read_text()))} == {}


def test_no_method_names_another():
    for method in METHODS:
        texts = [p.read_text() for p in (ROOT / "apex/methods" / method).rglob("*") if p.suffix in (".py", ".yaml")]
        assert set(re.findall(r"apex\.methods\.(\w+)", "".join(texts))) == {method}


@pytest.mark.parametrize(
    "deleted", [METHODS, *(pytest.param([method], marks=pytest.mark.slow) for method in METHODS)], ids="+".join
)
def test_the_rest_imports_and_the_smoke_run_passes_without_a_method(deleted, recipe, run, tmp_path):
    for name in PACKAGES:
        shutil.copytree(ROOT / name, tmp_path / name)
    for method in deleted:
        shutil.rmtree(tmp_path / "apex/methods" / method)
        for path in recipes(method):
            (tmp_path / path.relative_to(ROOT)).unlink()
    code = """
import importlib, pathlib, sys, apex
from apex.config.compose import compose
assert pathlib.Path(apex.__file__).parent.parent == pathlib.Path.cwd()
for path in pathlib.Path("apex/methods").glob("*/*.py"):
    importlib.import_module(".".join(path.with_suffix("").parts).removesuffix(".__init__"))
for path in pathlib.Path("conf/experiment").glob("*.yaml"):
    compose([f"experiment={path.stem}"])
apex.train(*sys.argv[1:], out="run")
"""
    command = [sys.executable, "-c", code, *recipe, *continuing(run), "rl.steps=1", "evaluation.rewards=false"]
    done = subprocess.run(command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": ""}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert all("planner" in found["rows"] for found in results(tmp_path / "run")["sets"].values())
