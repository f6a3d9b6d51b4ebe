"""The tutorials' own commands, run from a copy of each example that is outside the checkout, with tiny models."""

import json
import re
import shlex
import shutil

import pytest
from conftest import ROOT, apex_process, continuing, read_lines, results, same_weights

import apex
from apex.runs.folder import RunFolder
from apex.training import Checkpoints

PAGES = {"algorithm": "new-algorithm.md", "method": "new-method.md", "reward": "walkthrough.md"}


def blocks(example, languages):
    return re.findall(rf"```(?:{languages})\n(.*?)```", (ROOT / "docs" / PAGES[example]).read_text(), re.DOTALL)


def commands(example):
    return [shlex.split(line)[1:] for block in blocks(example, "sh") for line in block.splitlines()]


def files(example):
    return [path for path in sorted((ROOT / "examples" / example).rglob("*")) if path.suffix in (".py", ".yaml")]


def succeeding(*arguments, cwd):
    done = apex_process(*arguments, cwd=cwd)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("example", PAGES)
def test_a_tutorial_shows_its_examples_own_text(example):
    texts = [path.read_text() for path in files(example)]
    shown = [re.sub(r"\A# \S+\.(py|yaml)\n", "", block) for block in blocks(example, "python|yaml")]
    assert shown and all(any(block in text for text in texts) for block in shown)


@pytest.mark.parametrize(("example", "most_lines"), [("algorithm", 39), ("method", 99)])
def test_an_example_is_one_short_file_with_one_option_and_uses_documented_names(example, most_lines):
    (code,), (_,) = ([path for path in files(example) if path.suffix == suffix] for suffix in (".py", ".yaml"))
    manual = "".join(path.read_text() for path in (ROOT / "docs").glob("*.md"))
    imported = re.findall(r"\w+", " ".join(re.findall(r"from apex\S* import (.*)", code.read_text())))
    assert len(code.read_text().splitlines()) <= most_lines
    assert [name for name in imported if not re.search(rf"`[\w.]*\b{name}\b", manual)] == []


@pytest.fixture(scope="module")
def small(recipe, tmp_path_factory):
    """Overrides that start from a tiny planner whose plans are valid, and that leave out the baselines' rows."""
    rows = [f"evaluation.rows.{row}=null" for row in ("single_shot", "gold_plan", "warm_start")]
    quick = [*rows, "data.eval_size=4", "executor.check_steps=0", "evaluation.plan_metrics.plan_f1=null"]
    taught = ["planner.sft.tuning.embeddings=true", "rl.steps=0", "runtime=inline"]
    start = apex.train(*recipe, *quick, *taught, out=tmp_path_factory.mktemp("start") / "run").path
    sizes = ["data=small_world", "planner.max_new_tokens=40", "executor.max_new_tokens=6"]
    return [*sizes, *quick, *continuing(start)]


RL = ["rl.steps=2", "rl.questions=2", "rl.samples=4", "rl.temperature=0.7", "rl.optimizer.learning_rate=1e-2"]
RL += ["rl.validate_every=0"]


@pytest.mark.slow
def test_an_algorithm_of_ones_own_trains_on_a_ray_train_worker(small, tmp_path):
    home = shutil.copytree(ROOT / "examples/algorithm", tmp_path / "mine")
    succeeding(*commands("algorithm")[0], *small, "runtime.train_workers=1", *RL, "rl.loss.max_ratio=1.001", cwd=home)
    lines = RunFolder(home / "runs/cispo").read_metrics()
    assert all("clipped" not in line for line in lines) and any(line.get("capped") for line in lines)


@pytest.mark.slow
def test_an_algorithm_of_ones_own_is_compared_with_a_built_in_one(small, tmp_path):
    home = shutil.copytree(ROOT / "examples/algorithm", tmp_path / "mine")
    compare = [word.replace("seed=0,1", "seed=0") for word in commands("algorithm")[1]]
    assert "algorithm=cispo" in succeeding(*compare, *small, *RL, cwd=home)
    cispo, grpo = (home / f"runs/algorithms/algorithm-{name}_seed-0" for name in ("cispo", "grpo"))
    assert not same_weights(cispo / "models/planner", grpo / "models/planner")
    assert ["capped" in RunFolder(arm).read_metrics()[-1] for arm in (cispo, grpo)] == [True, False]
    advantages = [line["advantage"] for path in (cispo / "rollouts").iterdir() for line in read_lines(path)]
    assert any(len(set(own)) > 1 for own in advantages)


def test_a_method_of_ones_own_gets_checkpoints_resume_metrics_and_a_row(small, tmp_path, monkeypatch):
    home, (show, train) = shutil.copytree(ROOT / "examples/method", tmp_path / "mine"), commands("method")
    small = [*small, "star.min_f1=0", "star.sft.batch_size=2", "runtime.sft_checkpoint_every=2"]
    shown = succeeding(*show, cwd=home)
    assert "- star\n" in shown and "- rl\n" not in shown and "\nrl:" not in shown

    monkeypatch.chdir(home)
    straight, save = apex.train(train[1], *small, out="straight").path, Checkpoints.save

    def interrupted(*arguments, **options):
        save(*arguments, **options)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Checkpoints, "save", interrupted)
        apex.train(*train[1:], *small)
    out = home / "runs/star"
    assert json.loads((out / "manifest.json").read_text())["stages"]["star"]["done"] is False
    resumed = apex.train(*train[1:], *small)

    assert same_weights(out / "models/planner", straight / "models/planner")
    assert not same_weights(out / "models/planner", out / "models/warm_start")
    assert "star" in set(resumed.metrics().stage)
    assert all("star" in found["rows"] for found in results(out)["sets"].values())
    assert ">star<" in (out / "report.html").read_text()
