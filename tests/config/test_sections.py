"""How a config's sections become stages, and what `--cfg` shows of it."""

from dataclasses import fields, is_dataclass

import numpy as np
import pytest
import yaml
from conftest import apex

from apex.config.compose import CONF, compose, flatten
from apex.config.schema import validate
from apex.core import InputError
from apex.runs.pipeline import plain_summary

STAGE = """
from apex.runs.stages import CheckStage

class Mine(CheckStage):
    name, reads = "mine", ("seed",)
    {}

    def run(self, run):
        return dict()
"""


def shown(capsys, *overrides):
    assert apex("train", "--cfg", *overrides) == 0
    return yaml.safe_load(capsys.readouterr().out)


def own_stage(folder, line):
    (folder / "mine.py").write_text(STAGE.format(line))
    return f"+mine._target_={folder}/mine.py:Mine"


@pytest.mark.parametrize(
    ("line", "neighbours"),
    [
        ("pass", ["rl", "mine", "evaluate"]),
        ("before = ('absent', 'rl')", ["baselines", "mine", "rl"]),
        ("replaces = ('rl',)", ["baselines", "mine", "evaluate"]),
    ],
)
def test_a_section_puts_its_stage_where_it_says(line, neighbours, tmp_path, capsys):
    stages = shown(capsys, own_stage(tmp_path, line))["stages"]
    assert stages[stages.index("mine") - 1 :][:3] == neighbours


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (
            "reads = ('plannner',)",
            "reads 'plannner', which is no config key and no earlier stage; did you mean planner?",
        ),
        ("reads = ('rl.step',)", "did you mean rl.steps?"),
        ("reads = ('report',)", "no earlier stage"),
        ("before = ('lr',)", "comes before ('lr',), and this run has no such stage"),
        ("before = 'rl'", "make `before` a tuple"),
        ("reads = ('planner')", "make `reads` a tuple, such as ('planner',)"),
        ("del name", "the stage Mine has no `name`"),
        ("replaces = ('lr',)", "mine replaces the stage lr, and this run has only index,"),
        ("replaces = ('rl', 'baseline')", "mine replaces the stage baseline,"),
    ],
)
def test_a_misspelt_name_in_a_stage_is_refused(line, message, tmp_path, capsys):
    assert apex("train", own_stage(tmp_path, line), f"out={tmp_path / 'run'}") == 2
    assert message in capsys.readouterr().err and not (tmp_path / "run").exists()


def test_cfg_shows_only_what_the_run_uses(capsys):
    default, without_rl, corag = shown(capsys), shown(capsys, "rl.steps=0"), shown(capsys, "experiment=corag")
    assert not [name for name, section in default.items() if section is None and name != "out"]
    assert "teacher" not in default and "reward" in default and without_rl["rl"] == {"steps": 0}
    assert "chains" in corag and "chains" not in default and "rl" not in corag
    assert {*shown(capsys, "algorithm=more_sft")["rl"]} == {"steps", "questions", "max_questions", "balance_groups"}


def test_a_key_of_rl_that_an_own_loss_does_not_follow_is_refused():
    with pytest.raises(InputError, match=r"set rl\.loss\.beta"):
        compose(["+rl.loss.beta=1", "+rl.beta=2"])


@pytest.mark.parametrize(
    ("returned", "kept"), [(None, {}), ({"a": np.float32(0.5), "b": np.arange(2)}, {"a": 0.5, "b": [0, 1]})]
)
def test_a_stages_summary_may_be_nothing_or_hold_numpys_numbers(returned, kept):
    assert plain_summary("mine", returned) == kept
    with pytest.raises(InputError, match="must return a dictionary"):
        plain_summary("mine", {"a": object()})


@pytest.mark.parametrize("option", sorted(path.stem for path in (CONF / "data").glob("*.yaml")))
def test_choosing_data_changes_no_training_setting(option):
    chosen, files = (compose([f"data={name}"]) | {"data": None, "name": None} for name in (option, "files"))
    assert dict(flatten(chosen)) == dict(flatten(files))


def test_a_replanner_is_not_trained_on_another_prompt_than_it_answers_to(tmp_path, capsys):
    other = 'replanner.prompt="{question} {facts} {failed}"'
    assert apex("train", "experiment=smoke", "method=replan", other, f"out={tmp_path / 'run'}") == 2
    assert "set method.agent.prompt" in capsys.readouterr().err


@pytest.mark.parametrize("section", ["rl", "planner", "executor", "stepwise", "runtime", "evaluation", "val"])
def test_a_run_takes_a_sections_defaults_from_conf_alone(section):
    def unset(settings, values):
        names = [f.name for f in fields(settings)] if is_dataclass(settings) else type(settings).model_fields
        inner = {name: getattr(settings, name) for name in names}
        nested = [unset(own, values[name]) for name, own in inner.items() if is_dataclass(own) and name in values]
        return {*inner} - {*values} | set().union(*nested)

    values = compose(["experiment=stepwise"])
    assert unset(getattr(validate(values), section), values[section]) == set()
