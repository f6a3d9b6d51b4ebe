"""What a release stored still opens: its runs, checkpoints, indexes, caches and exported models."""

import json
import re
import tarfile

import pytest
import yaml
from conftest import TESTS, apex, read_lines, results
from released import store
from safetensors.torch import load_file

from apex.agents.controller import LearnedController
from apex.config.compose import compose
from apex.core import Episode, InputError, Plan
from apex.core.control import Move, Signals
from apex.methods.pro_step import StoredPrm
from apex.runs.folder import RunFolder, result_settings
from apex.runs.indexing import open_index
from apex.runs.resuming import continued
from envs import SearchEnvironment

ARCHIVES = sorted((TESTS / "released").glob("*.tar.xz"))


@pytest.fixture(params=ARCHIVES, ids=lambda path: path.name)
def home(request, tmp_path):
    with tarfile.open(request.param) as archive:
        archive.extractall(tmp_path, filter="data")
    store.rewrite(tmp_path, store.HOME, str(tmp_path))
    return tmp_path


def from_the_first_release(home):
    return RunFolder(home / "planner").manifest()["version"] == "0.1.0"


def commands(home):
    return json.loads((home / "commands.json").read_text())


def test_a_stored_config_is_migrated_to_what_its_command_composes_today(home):
    """In 0.1.0, a run with no experiment was always named `world`."""
    for name, overrides in commands(home).items():
        named = ["name=world"] if name == "planner" and from_the_first_release(home) else []
        run = RunFolder(home / name)
        today = continued(run, compose([*overrides, *named]), overrides, None)
        assert result_settings(run.config()) == result_settings(today)


@pytest.mark.parametrize("home", ARCHIVES[:1], ids=["0.1.0"], indirect=True)
def test_a_stored_run_keeps_its_world_and_its_executor_and_refuses_a_command_that_changes_them(home):
    run, overrides = RunFolder(home / "planner"), commands(home)["planner"]
    values = continued(run, compose(overrides), overrides, None)
    assert (values["data"]["single_hop"], values["data"]["planned"]) == (0, 1)
    assert not values["executor"]["question_passages"] and not values["executor"]["compare"]
    for change, key in (("executor.compare=true", "executor.compare"), ("reward=no_gold_plans", "reward.terms")):
        with pytest.raises(InputError, match=f"another config: {key}"):
            store.train_in(home, "planner", [*overrides, change])


@pytest.mark.parametrize("home", ARCHIVES[1:2], ids=["0.2.0"], indirect=True)
def test_a_stored_run_keeps_the_defaults_that_it_began_with_and_brings_no_code(home):
    run, overrides = RunFolder(home / "planner"), commands(home)["planner"]
    rl = continued(run, compose(overrides), overrides, None)["rl"]
    assert (rl["step_credit"], rl["scale_by_batch"], rl["self_imitation"]["weight"]) == (1, False, 3)
    for change, key in (("rl.step_credit=0", "rl.step_credit"), ("algorithm=grpo", "rl.")):
        with pytest.raises(InputError, match=f"another config: {key}"):
            store.train_in(home, "planner", [*overrides, change])
    config = run.path / "config.yaml"
    config.write_text(config.read_text().replace("apex.training.clipped_loss", "subprocess.run"))
    with pytest.raises(InputError, match="rl.loss._target_ .* would run as code"):
        continued(run, compose(overrides), overrides, None)


def test_a_stored_run_is_finished_under_its_own_command_and_rl_goes_on(home, monkeypatch):
    restored, restore = [], SearchEnvironment.restore
    monkeypatch.setattr(SearchEnvironment, "restore", lambda own, state: restored.append(state) or restore(own, state))
    for name, overrides in commands(home).items():
        before = RunFolder(home / name).manifest()["stages"]
        assert store.train_in(home, name, overrides).manifest()["stages"] == before
    trained = RunFolder(home / "planner").read_metrics()
    extended = store.train_in(home, "planner", [*commands(home)["planner"], "rl.steps=3"]).read_metrics()
    assert extended[:-1] == trained and (extended[-1]["stage"], extended[-1]["step"]) == ("rl", 3)
    remembered = json.loads((home / "planner/checkpoints/baselines/progress.json").read_text())["memory"]
    assert remembered and restored[-1] == remembered  # Evaluation begins with the steps that the baselines ran.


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


@pytest.mark.parametrize("home", ARCHIVES[:1], ids=["0.1.0"], indirect=True)
def test_a_stored_runs_report_has_the_tables_of_its_prm_and_its_decision_model(home):
    assert apex("report", home / "pro_step") == 0
    page = (home / "pro_step/report.html").read_text()
    cells = " ".join(re.sub(r"<[^>]*>", " ", page).split())
    assert re.search(r"prm: questions 3.* balanced accuracy all 3 32 0\.0 100\.0 50\.0 sampled 0 3 - 100\.0 -", cells)
    assert re.search(r"decider: .* calibration error relevant 29 34\.5 65\.5 0\.4 15\.5 suffices 6 ", cells)


def test_a_run_that_has_gone_on_is_stored_in_todays_form_and_opens_again(home):
    overrides = [*commands(home)["planner"], "rl.steps=3"]
    run = store.train_in(home, "planner", overrides)
    before = run.manifest()["stages"]
    assert yaml.safe_load((run.path / "config.yaml").read_text()) == run.config()
    assert apex("eval", f"run={run.path}", f"out={home / 'again'}") == 0
    assert store.train_in(home, "planner", overrides).manifest()["stages"] == before


@pytest.mark.parametrize("home", ARCHIVES[1:], ids=lambda path: path.name, indirect=True)
def test_a_stored_run_whose_checkpoints_were_trimmed_goes_on(home):
    assert not list(home.glob("trimmed/checkpoints/rl/*/*.distcp"))
    lines = store.train_in(home, "trimmed", [*commands(home)["trimmed"], "rl.steps=3"]).read_metrics()
    assert [line["step"] for line in lines if line["stage"] == "rl"] == [1, 2, 3]


@pytest.mark.parametrize("home", ARCHIVES[2:], ids=lambda path: path.name, indirect=True)
def test_a_stored_comparison_keeps_its_names_and_an_exported_agent_answers(home, capsys):
    (table := home / "comparison/paper/table.md").unlink()
    assert apex("report", home / "comparison") == 0 and "| Ours " in table.read_text()
    assert apex("ask", home / "agent", "Who?", f"data.corpus={home}/corpus.jsonl", "support_model=null") == 0
    assert "Answer:" in capsys.readouterr().out
