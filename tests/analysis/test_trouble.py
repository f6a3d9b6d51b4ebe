"""The flags of trouble in RL, and the sums behind the report's curves."""

import pytest

from apex.analysis.report.curves import training
from apex.analysis.trouble import contributions, fixed_rewards, troubles
from apex.runs.finished import read_finished
from apex.runs.folder import RunFolder
from apex.runs.record import command


def steps(**changes):
    """Twelve sound steps, in which the plan's weight is annealed away. A change is a function of the step."""
    sound = {
        "tied_groups": lambda step: 0.5,
        "format_rate": lambda step: 0.98,
        "entropy": lambda step: 0.1,
        "reward/answer": lambda step: 0.4 + step / 50,
        "reward/plan": lambda step: 0.2 + step / 20,
        "weight/answer": lambda step: 1.0,
        "weight/plan": lambda step: 1 / step,
    }
    return [{"step": s, "groups": 20} | {k: f(s) for k, f in (sound | changes).items()} for s in range(1, 13)]


@pytest.mark.parametrize(
    ("changes", "kinds"),
    [
        ({}, []),
        ({"tied_groups": lambda step: 1.0 if step == 3 else 0.6}, []),
        ({"tied_groups": lambda step: 0.9}, ["tied"]),
        ({"format_rate": lambda step: 0.5 if step < 7 else 1.0}, ["invalid"]),
        ({"entropy": lambda step: 0.7**step}, ["entropy"]),
        ({"reward/answer": lambda step: 0.4}, ["hollow"]),
        ({"reward/answer": lambda step: 0.4 + step % 2 / 20 + step / 1000}, ["hollow"]),
        ({"reward/answer": lambda step: 0.4, "reward/plan": lambda step: 0.5 + step % 2 / 10}, []),
        ({"reward/answer": lambda step: None}, []),
    ],
)
def test_each_kind_of_trouble_is_flagged_and_a_sound_run_has_none(changes, kinds):
    assert list(troubles([{"step": 0, "val_score": 1}, *steps(**changes)])) == kinds


def test_a_term_adds_to_the_total_by_the_share_of_questions_that_it_scores():
    line = {"groups": 20, "reward/a": 0.5, "weight/a": 2.0, "left_out/a": 18, "weight/b": 1.0, "left_out/b": 20}
    assert contributions(line) == pytest.approx({"a": 0.1, "b": 0})


def test_the_bars_of_a_real_runs_reward_add_up_to_its_total(run):
    plots = {plot.title: plot for plot in training({"planner": [read_finished(RunFolder(run))]})}
    *terms, total = (series.traces[-1]["y"] for series in plots["RL: reward as trained on"].series if series.name)
    assert list(map(sum, zip(*terms, strict=True))) == pytest.approx(total) and max(total) > 0
    fixed = plots["RL: reward at fixed weights"].series[0].traces[-1]["y"]
    assert sum(fixed) > sum(total)


def test_the_reward_at_fixed_weights_does_not_follow_how_many_questions_had_a_gold_plan():
    same = {"reward/answer": lambda step: 0.5, "reward/plan": lambda step: 1.0 if step % 2 else None}
    assert fixed_rewards(steps(**same, **{"left_out/plan": lambda step: 20 - 4 * (step % 2)})) == pytest.approx(
        [0.6] * 12
    )


def test_a_recorded_command_has_no_secret_and_no_folder():
    given = ["engine.url=http://host/v1?key=SECRET", "+engine.request={a: SECRET}", "seed=1", "out=runs/a"]
    given += ["+a.headers={Authorization:'Bearer SECRET'}", "+a.parts=[[{url:'https://u:SECRET@h/x'}]]"]
    recorded = command("train", [*given, harmless := "rl.optimizer={micro_batch_tokens:512}"])
    assert "SECRET" not in " ".join(recorded) and recorded[::3] == ["train", "seed=1", harmless] and len(recorded) == 7
