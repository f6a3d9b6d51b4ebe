"""The options in `conf/`, and how they compose. No run is trained here."""

import shutil
import subprocess
import sys

import pytest
from conftest import ROOT

from apex.config.compose import CONF, CONF_FOLDERS, amend, compose
from apex.config.schema import validate
from apex.config.targets import factory

OPTIONS = [f"{path.parent.name}={path.stem}" for folder in CONF_FOLDERS for path in sorted(folder.glob("*/*.yaml"))]
GIVEN = {"environment": ("pool",), "pool": ("executor", "retriever")}
GIVEN |= dict.fromkeys(("decider", "ranker", "rank_teacher"), ("engine", "folder"))
GIVEN |= dict.fromkeys(("engine", "planner_engine"), ("model", "folder"))
SERVER = ("url=http://127.0.0.1:9/v1", "model=any")
REQUIRED = {
    "engine=http": [f"engine.{key}" for key in SERVER],
    "planner_engine=http": [f"planner_engine.{key}" for key in SERVER],
    "teacher=http": [f"teacher.{key}" for key in SERVER],
    "reward=judge": [f"reward.terms.judge.term.engine.{key}" for key in SERVER],
    "teacher=torch": ["teacher.model=google/flan-t5-small"],
    "prm_judge=http": ["experiment=pro_step", *(f"prm_judge.{key}" for key in SERVER)],
    "prm_judge=torch": ["experiment=pro_step", "prm_judge.model=google/flan-t5-small"],
}


def stored_prm(folder):
    from apex.methods.pro_step.prm import PrmPrompts, ProcessRewardModel

    ProcessRewardModel(None, PrmPrompts(**compose(["prm=t5"])["prm"]["prompts"])).save(folder)
    return [f"reward.terms.process.term.judge.model='{folder}'"]


def nodes(key, value):
    if isinstance(value, dict) and "_target_" in value:
        yield key, value
    elif isinstance(value, dict | list):
        for name, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from nodes(name, inner)


@pytest.fixture(scope="module")
def built():
    """The nodes that an earlier option has had too, and that need not be built again."""
    return []


@pytest.mark.parametrize("option", OPTIONS)
def test_every_option_composes_and_every_target_builds(option, built, tmp_path):
    required = stored_prm(tmp_path) if option == "reward=process" else REQUIRED.get(option, ())
    values = compose([option, *required])
    validate(values)
    found = list(nodes("", values))
    assert len(found) > 10
    for key, spec in (node for node in found if node not in built):
        if key in ("advantage", "loss"):
            assert callable(factory(key, spec, positional=1).bound())
            continue
        given = tuple(name for name in GIVEN.get(key, ()) if name not in spec and "sft" not in spec)
        made = factory(str(key), spec, given)
        assert given or made() is not None  # Those that need a model are built by the whole runs.
    built.extend(node for node in found if node not in built)


def test_the_single_shot_baseline_reads_as_much_as_a_step_can_also_in_a_later_eval():
    stored = compose(["executor.passages=3", "executor.max_rounds=5"])
    assert stored["evaluation"]["rows"]["single_shot"]["agent"]["passages"] == 15
    assert amend(stored, ["method=single_shot"])["method"]["agent"]["passages"] == 15


def test_a_group_on_the_command_line_wins_over_the_experiments():
    assert "train_size" not in compose(["experiment=smoke", "data=files"])["data"]
    assert "SmolLM2" in compose(["experiment=musique_cpu", "planner=chat"])["planner"]["model"]


def test_the_default_run_uses_every_label_and_is_the_same_when_its_data_is_named():
    default = compose([])
    assert default == compose(["data=world"]) and default["data"]["planned"] == 0.1
    assert default["planner"]["sft"]["share"] == default["executor"]["sft"]["share"] == 1
    assert default["rl"]["execute_share"] == 1


def test_the_wheel_holds_the_configs_and_works_from_any_folder(tmp_path):
    ignored = shutil.ignore_patterns(".*", "build", "*.egg-info", "__pycache__", "*.pt", "*.safetensors")
    shutil.copytree(CONF.parent, tmp_path / "source", ignore=ignored)
    install = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", tmp_path / "site"]
    subprocess.run([*install, tmp_path / "source"], check=True, capture_output=True)
    for path in (*CONF.rglob("*.yaml"), *(ROOT / "apex").rglob("*.yaml"), *(ROOT / "apex").rglob("*.j2")):
        assert (tmp_path / "site" / path.relative_to(CONF.parent)).is_file()
    code = "from apex.config.compose import *; print(CONF, compose(['experiment=smoke'])['name'])"
    shown = subprocess.run([sys.executable, "-c", code], cwd=tmp_path / "site", capture_output=True, text=True)
    assert shown.stdout.split() == [str(tmp_path / "site" / "conf"), "smoke"]


def test_another_engine_takes_none_of_a_recipes_engine_settings():
    recipe = ["experiment=musique_cpu", "data.train=a.jsonl", "data.eval=b.jsonl"]
    assert "batch_tokens" in compose(recipe)["engine"].keys() - compose([*recipe, "engine=vllm"])["engine"].keys()


def test_an_edit_to_an_option_is_noticed_and_a_composed_config_is_the_callers_own(tmp_path):
    (tmp_path / "experiment").mkdir()
    for seed in (1, 22):
        (tmp_path / "experiment/mine.yaml").write_text(f"# @package _global_\nseed: {seed}")
        compose(["experiment=mine"], tmp_path)["rl"].clear()
        values = compose(["experiment=mine"], tmp_path)
        assert values["seed"] == seed and values["rl"]["steps"]
