"""`apex compare` on tiny models, beginning with the manual's walk-through."""

import csv
import json
import re
import shlex
import shutil
import signal
import subprocess
import sys
import time

import pytest
from conftest import APEX, ROOT, apex, apex_process, continuing, results, same_weights

from apex.runs.folder import RunFolder
from apex.runs.sweeps.grid import grid

PAGE = (ROOT / "docs" / "walkthrough.md").read_text()
SHARED = ("warm_start", "executor", "executor_check", "baselines")


def record(folder):
    return json.loads((folder / "comparison.json").read_text())


@pytest.fixture(scope="module")
def walked(recipe, tmp_path_factory):
    """The page's files and commands, with tiny models."""
    home = tmp_path_factory.mktemp("walk")
    for name, text in re.findall(r"```(?:python|yaml)\n# (\S+)\n(.*?)```", PAGE, re.DOTALL):
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(text)
    (home / "rewards.py").write_text("raise SystemExit('shadowed')")
    audit, compare = (shlex.split(line)[1:] for line in re.findall(r"```sh\n(.*)\n```", PAGE))
    audited = apex_process(*audit, "--limit", "10", "--json", cwd=home)
    compare += [*recipe, "runtime=inline", "rl.steps=2", "planner.sft.epochs=4", "evaluation.blame=false"]
    compare += ["evaluation.rewards=false", "runtime.trim_checkpoints=true", "rl.decay=false", "--jobs", "2"]
    compared = apex_process(*compare, cwd=home)
    assert (audited.returncode, compared.returncode) == (0, 0), audited.stderr + compared.stderr
    return {
        "home": home,
        "out": home / "runs/grounded",
        "audit": json.loads(audited.stdout),
        "command": compare,
        "shown": compared.stdout,
    }


def test_the_walk_throughs_audit_shows_what_the_page_says(walked):
    kept = {kind: found["terms"]["grounded"]["kept"] for kind, found in walked["audit"]["changes"].items()}
    assert kept["no_content"] == 0 and kept["unrelated"] < 0.25
    assert kept["wrong_relation"] == kept["question_copied"] == pytest.approx(1, abs=0.05)


def test_arms_share_their_early_stages_and_seeds_do_not(walked):
    runs = {
        (arm, seed): RunFolder(walked["out"] / f"reward-{arm}_seed-{seed}")
        for arm in ("default", "grounded")
        for seed in (0, 1)
    }
    assert {path.name for run in runs.values() for path in run.checkpoints("rl").glob("*/*")} == {"state.json"}
    for stage in SHARED:
        takers = [seed for (_, seed), run in runs.items() if "made_by" in run.manifest()["stages"][stage]]
        assert sorted(takers) == [0, 1]
    assert same_weights(runs["default", 1].model("warm_start"), runs["grounded", 1].model("warm_start"))
    assert not same_weights(runs["default", 0].model("warm_start"), runs["default", 1].model("warm_start"))
    assert ["reward/grounded" in run.read_metrics()[-1] for run in runs.values()] == [False, False, True, True]
    logged = {key: {line["stage"] for line in run.read_metrics()} for key, run in runs.items()}
    assert logged["default", 0] == logged["grounded", 0] == {"warm_start", "executor", "composer", "rl"}


def test_every_output_has_the_arms_and_their_difference(walked):
    out, pair = walked["out"], "reward=grounded - reward=default"
    assert pair in walked["shown"] and "cannot tell" in walked["shown"] and "(gold_plan)" in walked["shown"]
    assert all(pair in (out / name).read_text() for name in ("comparison.md", "comparison.tex", "report.html"))
    with (out / "comparison.csv").open() as file:
        rows = {(row["name"], row["metric"]): row for row in csv.DictReader(file)}
    by_seed = [results(out / f"reward-grounded_seed-{s}")["sets"]["eval"]["rows"]["planner"]["plan_f1"] for s in (0, 1)]
    assert float(rows["reward=grounded", "plan_f1"]["value"]) == pytest.approx(sum(by_seed) / 2, abs=1e-6)
    assert rows[pair, "f1"]["seeds"] == "2"


def test_a_finished_comparison_runs_nothing_again_and_can_be_moved_and_redrawn(walked, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(walked["home"])
    before = record(walked["out"])
    assert apex("train", "-m", *walked["command"][1:-2]) == 0
    assert "4 runs, 0 of them to do" in capsys.readouterr().err and record(walked["out"]) == before
    moved = shutil.copytree(
        walked["out"], tmp_path / "moved", ignore=shutil.ignore_patterns("shared", "models", "*.html")
    )
    code = "import runpy, sys; sys.modules['torch'] = None; runpy.run_module('apex', run_name='__main__')"
    assert subprocess.run([sys.executable, "-c", code, "report", moved]).returncode == 0  # So it starts at once.
    assert record(moved) == before and (moved / "report.html").is_file()


def test_given_folders_are_grouped_into_arms_and_other_questions_are_refused(walked, run, tmp_path, capsys):
    folders = sorted(walked["out"].glob("reward-*"))
    assert apex("compare", *folders, "--baseline", "reward-grounded", f"out={tmp_path / 'a'}") == 0
    found = record(tmp_path / "a")
    assert {arm: len(runs) for arm, runs in found["arms"].items()} == {"reward-default": 2, "reward-grounded": 2}
    assert found["sets"]["eval"]["differences"][0]["pair"] == "reward-default - reward-grounded"
    assert apex("eval", f"run={run}", "data.seed=1", f"out={tmp_path / 'other'}") == 0
    assert apex("compare", run, tmp_path / "other", f"out={tmp_path / 'b'}") == 2
    assert "evaluated on different questions" in capsys.readouterr().err and not (tmp_path / "b").exists()


@pytest.mark.slow
def test_a_killed_comparison_resumes_and_a_failed_run_does_not_stop_the_rest(run, recipe, tmp_path):
    (tmp_path / "bad.py").write_text("class Bad:\n    needs = frozenset()\n    def score(self, *_): return 1 / 0\n")
    command = ["compare", *recipe, *continuing(run), "rl.steps=3", "runtime.checkpoint_every=1", "out=out"]
    command += ["--arm", "bad reward.terms.format.term._target_=bad.py:Bad", "--arm", "missing planner.model=./none"]
    command += ["--arm", "isolated credit=isolated", "--arm", "control algorithm=more_sft"]
    isolated = RunFolder(tmp_path / "out/isolated_seed-0")
    with subprocess.Popen([APEX, *command], cwd=tmp_path, stderr=subprocess.PIPE, text=True) as process:
        while not any(line["stage"] == "rl" for line in isolated.read_metrics()):
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.02)
        process.send_signal(signal.SIGKILL)
        process.stderr.read()  # It ends only when the run's own process has ended too.
    assert not isolated.results.exists()

    finished = apex_process(*command, cwd=tmp_path)
    found = record(tmp_path / "out")
    assert finished.returncode == 1 and list(found["arms"]) == ["isolated", "control"]
    assert "ZeroDivisionError" in found["failed"]["bad_seed-0"] and "cannot load" in found["failed"]["missing_seed-0"]
    assert "Failed, and left out: " in (tmp_path / "out/comparison.md").read_text()
    assert "line 3, in score" in (tmp_path / "out/bad_seed-0.failed.txt").read_text()
    assert [line["step"] for line in isolated.read_metrics()] == [1, 2, 3]
    drawn = {json.loads(line)["id"] for path in isolated.rollouts.iterdir() for line in path.read_text().splitlines()}
    assert RunFolder(tmp_path / "out/control_seed-0").manifest()["stages"]["more_sft"]["summary"]["questions"] == len(
        drawn
    )


def test_a_grid_crosses_sweeps_with_named_arms_and_names_folders_safely():
    cells = grid(["seed=range(2)", "rl.clip=0.1", "planner.model=a/b,'$(c) d'"], {"x": [], "y": ["rl.clip=0.3"]})
    assert [cell.values["seed"] for cell in cells] == [0, 1] * 4
    assert {(c.arm, c.values["rl"]["clip"]) for c in cells if "a/b" in c.arm} == {
        ("x planner.model=a/b", 0.1),
        ("y planner.model=a/b", 0.3),
    }
    assert cells[2].values["planner"]["model"] == "$(c) d"
    assert len({cell.name for cell in cells}) == 8 and all(re.fullmatch(r"\w[\w.-]*", cell.name) for cell in cells)


def test_the_record_has_the_command_and_the_paper_takes_names_from_either_command(walked, run, tmp_path, capsys):
    out = shutil.copytree(walked["out"], tmp_path / "out", ignore=shutil.ignore_patterns("shared", "models"))
    assert record(out)["command"] == [text for text in walked["command"][:-2] if not text.startswith("out=")]
    assert "Nothing differs between the arms but what their names show." in walked["shown"]
    assert apex("report", out, "--name", "grounded", "Ours", "--name", "gold_plan", "") == 0
    rows = re.findall(r"(?m)^\| (\w.*?) \|", (out / "paper/table.md").read_text())
    assert rows == ["single_shot", "warm_start", "reward=default", "Ours"]
    assert (out / "paper/curve_reward.pdf").is_file() and (out / "paper/result.svg").is_file()
    assert apex("compare", "seed=0,1", "--name", "nobody", "X", f"out={tmp_path / 'never'}") == 2
    assert "--name nobody: name one of" in capsys.readouterr().err and not (tmp_path / "never").exists()
    alone = shutil.copytree(run, tmp_path / "run", ignore=shutil.ignore_patterns("checkpoints", "models"))
    assert apex("report", alone, "--name", "planner", "Ours", "--name", "single_shot", "One search") == 0
    rows = re.findall(r"(?m)^\| (\w.*?) \|", (alone / "paper/table.md").read_text())
    assert rows == ["One search", "warm_start", "Ours", "gold_plan"]


def test_an_arm_that_failed_on_its_yaml_runs_again_once_that_is_mended(run, recipe, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "term.py").write_text(
        "class Term:\n    needs = frozenset()\n    def __init__(self, per: int): self.per = per\n"
        "    def score(self, examples, episodes): return [1 / self.per] * len(episodes)\n"
    )
    (yaml := tmp_path / "conf/reward/mine.yaml").parent.mkdir(parents=True)
    text = (
        "_target_: rewards.Scheme\nterms:\n  t: {_target_: rewards.Weighted, term: {_target_: term.py:Term, per: 0}}\n"
    )
    yaml.write_text(text)
    command = ["compare", *recipe, *continuing(run), "rl.steps=1", "reward=mine", "evaluation.blame=false", "out=out"]
    command += [f"evaluation.rows.{row}=null" for row in ("single_shot", "warm_start", "gold_plan")]
    assert apex(*command) == 1 and "ZeroDivisionError" in record(tmp_path / "out")["failed"]["smoke_seed-0"]
    yaml.write_text(text.replace("per: 0", "per: 2"))
    assert apex(*command) == 0 and RunFolder(tmp_path / "out/smoke_seed-0").read_metrics()[-1]["reward/t"] == 0.5
    assert RunFolder(tmp_path / "out/failed/smoke_seed-0_try-1").config()["reward"]["terms"]["t"]["term"]["per"] == 0
    yaml.write_text(text.replace("per: 0", "per: 4"))
    assert apex(*command) == 2 and (tmp_path / "out/smoke_seed-0/results.json").exists()  # A finished run stays.
