"""The two promises: what a release made public stays, and what it stored still opens."""

import json
import tarfile
from pathlib import Path

import pytest
import yaml
from conftest import apex, read_lines, results
from released import store, surface
from safetensors.torch import load_file

from apex.agents.controller import LearnedController
from apex.core import Episode, Plan
from apex.core.control import Move, Signals
from apex.runs import upgrades
from apex.runs.folder import RunFolder
from apex.runs.indexing import open_index
from apex.training import StoredPrm

ARCHIVES = sorted((Path(__file__).parent / "released").glob("*.tar.xz"))


def test_nothing_public_is_lost_or_added_unlisted():
    pytest.importorskip("gymnasium")
    now, listed = surface.surface(), surface.listed()
    assert not listed - now, "these were released, and must keep working"
    assert not now - listed, "run python tests/released/surface.py to promise these too"


def test_every_target_in_the_config_is_public():
    assert set(surface.targets()) <= {line.partition("(")[0] for line in surface.listed()}


@pytest.fixture(params=ARCHIVES, ids=lambda path: path.name)
def home(request, tmp_path):
    with tarfile.open(request.param) as archive:
        archive.extractall(tmp_path, filter="data")
    store.rewrite(tmp_path, store.HOME, str(tmp_path))
    return tmp_path


def commands(home):
    return json.loads((home / "commands.json").read_text())


def test_a_stored_run_is_finished_under_its_own_command_and_rl_goes_on(home):
    for name, overrides in commands(home).items():
        before = RunFolder(home / name).manifest()["stages"]
        assert store.train_in(home, name, overrides).manifest()["stages"] == before
    trained = RunFolder(home / "planner").read_metrics()
    extended = store.train_in(home, "planner", [*commands(home)["planner"], "rl.steps=3"]).read_metrics()
    assert extended[:-1] == trained and (extended[-1]["stage"], extended[-1]["step"]) == ("rl", 3)


def test_a_stored_run_evaluates_with_its_cache_reports_and_exports(home, capsys):
    run, again = home / "planner", home / "again"
    assert apex("eval", f"run={run}", f"cache.path={run / 'cache.sqlite'}", f"out={again}") == 0
    old, new = (read_lines(folder / "predictions/eval/gold_plan.jsonl") for folder in (run, again))
    assert [[s["rounds"] for s in line["steps"]] for line in old] == [
        [s["rounds"] for s in line["steps"]] for line in new
    ]
    assert (
        results(again)["sets"]["eval"]["cache"]["exact"]["hits"]
        > results(run)["sets"]["eval"]["cache"]["exact"]["hits"]
    )
    for folder in ("planner", "pro_step", "comparison"):
        assert apex("report", home / folder) == 0 and (home / folder / "report.html").is_file()
    assert apex("export", run, "--out", home / "models", "--step", 2) == 0
    assert apex("ask", home / "pro_step", "Who?", "method=best_of_n") == 0 and "Answer:" in capsys.readouterr().out


def test_a_stored_index_and_exported_models_open(home):
    assert open_index(home / "index").search(["Who directed Starborn?"], 1)[0][0].passage.title == "Starborn"
    assert len(StoredPrm(str(home / "exported/prm")).good_steps([Episode("Who?", Plan(("Who?",)))])[0][0]) == 1
    semantic = ("cache=semantic", f"cache.semantic.decider={home / 'exported/decider'}")
    assert apex("ask", home / "planner", "Who?", "method=single_shot", *semantic) == 0
    assert not any(
        t.any() for path in home.rglob("*.safetensors") if "index" not in path.parts for t in load_file(path).values()
    )


def test_a_stored_controller_decides_as_it_did(home):
    assert LearnedController.load(home / "controller").decide([Signals(*[0] * len(Signals._fields))]) == [Move.AGAIN]


def test_keys_and_stages_that_are_added_later_change_nothing_in_a_stored_run(home, monkeypatch):
    """The run is made to look as if it came before `rl.overlap`, `tree` and the tree's stage."""
    stage = "apex.runs.stages.TreeSampling"
    monkeypatch.setattr(upgrades, "ADDED_KEYS", upgrades.ADDED_KEYS | {"rl.overlap": False, "tree": None})
    monkeypatch.setattr(upgrades, "ADDED_STAGES", upgrades.ADDED_STAGES | {stage})
    overrides = commands(home)["planner"]
    run = store.train_in(home, "older", overrides)
    config, before = run.config(), run.manifest()["stages"]
    del config["rl"]["overlap"], config["tree"]
    config["stages"].remove({"_target_": stage})
    (run.path / "config.yaml").write_text(yaml.safe_dump(config))
    assert apex("eval", f"run={run.path}", f"out={home / 'again'}") == 0
    assert store.train_in(home, "older", overrides).manifest()["stages"] == before
    assert before["rl"]["key"] != RunFolder(home / "planner").manifest()["stages"]["rl"]["key"]
