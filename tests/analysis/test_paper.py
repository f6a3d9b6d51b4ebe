"""The main table and the figures of a paper, from runs whose scores are known."""

import csv
import io
import re
import shutil
import subprocess
from dataclasses import replace
from xml.etree import ElementTree

import pytest

from apex.analysis import exports
from apex.analysis.comparison import compare
from apex.analysis.finished_run import FinishedRun, Term
from apex.analysis.paper.curves import learning_curves
from apex.analysis.tables import comparison_tables
from apex.core import InputError
from apex.runs.paper import full_names, render_paper, write_with_paper

AWKWARD = r"=β$_1$ & 50% \input{x} [a] #é"
BLANK = {"question": "Q?", "kind": "", "gold": ["A"], "gold_plan": [], "plan": [], "cost": {}}


def answers(right):
    """Ten questions, of which so many are answered right, and the next one half right."""
    scores = [1.0] * right + [0.5] + [0.0] * (9 - right)
    return [
        BLANK | {"id": str(i), "group": i, "answer": str(f1), "em": float(f1 == 1), "f1": f1}
        for i, f1 in enumerate(scores)
    ]


def finished(seed, right, one_search=1, term="answer"):
    rows = {"single_shot": answers(one_search), "planner": answers(right), "gold_plan": answers(9)}
    metrics = [
        {"stage": "rl", "step": step, "reward": 1, f"reward/{term}": step / 4, f"weight/{term}": 2 / step}
        | {"val_f1": right * step / 20, "val_score": step, "seconds": 1}
        for step in (1, 2)
    ]
    sets = {"2wiki_dev": rows, "musique": rows | {"planner": answers(2)}}
    return FinishedRun(f"run {seed}", seed, "planner", sets, metrics, terms={term: Term({})})


def two_arms(**second):
    return {
        "reward=a": [finished(seed, right) for seed, right in enumerate((3, 4, 5))],
        "reward=b": [finished(seed, right, **second) for seed, right in enumerate((6, 6, 9))],
    }


def without_curves(arms, **changes):
    return {arm: [replace(run, metrics=[], **changes) for run in runs] for arm, runs in arms.items()}


def paper(folder, arms, **names):
    names = full_names(names, arms, ["single_shot", "gold_plan"])
    files = render_paper(folder, arms, compare(arms)["sets"], names)
    write_with_paper(folder, files)
    return {path.name: content for path, content in files.items()}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("comparison")


@pytest.fixture(scope="module")
def files(folder):
    return paper(folder, two_arms(), a=AWKWARD, b="Ours", single_shot="One search")


def test_the_main_table_has_each_arms_mean_and_spread_with_the_best_in_bold(files):
    lines = files["table.md"].splitlines()
    assert lines[0] == "|  | 2wiki_dev EM | 2wiki_dev F1 | musique EM | musique F1 |"
    assert lines[2:6] == [
        "| One search | 10.0 ± 0.0 | 15.0 ± 0.0 | 10.0 ± 0.0 | 15.0 ± 0.0 |",
        r"| =β\$\_1\$ \& 50% \\input{x} [a] #é | 40.0 ± 10.0 | 45.0 ± 10.0 | **20.0** ± 0.0 | **25.0** ± 0.0 |",
        "| Ours | **70.0** ± 17.3 | **75.0** ± 17.3 | **20.0** ± 0.0 | **25.0** ± 0.0 |",
        "| gold_plan | 90.0 ± 0.0 | 95.0 ± 0.0 | 90.0 ± 0.0 | 95.0 ± 0.0 |",
    ]
    assert "standard deviation over 3 seeds" in lines[-1]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
def test_the_tables_and_the_figures_compile_in_a_paper_of_two_columns_and_fit_it(files, folder):
    arms = two_arms()
    (folder / "all.tex").write_text(exports.latex(comparison_tables(compare({AWKWARD: arms["reward=a"]} | arms))))
    paper(folder / "wide", without_curves({"A very long name " * 9: arms["reward=a"]}))
    figures = r"\input{wide/paper/table}" + "".join(
        rf"\par\noindent\includegraphics{{paper/{name}}}" for name in files if name.endswith(".pdf")
    )
    (folder / "main.tex").write_text(
        r"\documentclass[twocolumn]{article}\usepackage{booktabs,graphicx}\setlength{\textwidth}{6.75in}"
        rf"\begin{{document}}\input{{paper/table}}{figures}\clearpage\typeout{{THE REST}}\input{{all}}\end{{document}}"
    )
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", "main.tex"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0 and "Overfull" not in done.stdout.partition("THE REST")[0], done.stdout
    assert r"Ours & \textbf{70.0}\,{\scriptsize$\pm$17.3} & " in files["table.tex"]


def test_each_figure_is_a_column_wide_and_has_its_numbers_beside_it(files):
    stems = {"result", "curve_val_f1", "curve_val_reward", "curve_reward"}
    assert set(files) == {"table.md", "table.tex", "names.json"} | {
        f"{stem}.{suffix}" for stem in stems for suffix in ("pdf", "svg", "csv")
    }
    for stem in stems:
        assert ElementTree.fromstring(files[f"{stem}.svg"]).get("width") == "234pt"
        assert re.search(rb"/MediaBox \[ 0 0 234 ", files[f"{stem}.pdf"]) and b"/Type3" not in files[f"{stem}.pdf"]
    assert files["curve_val_f1.svg"].count(b"PolyCollection_") == 2  # A band for each arm.
    assert files["curve_val_f1.csv"].splitlines()[-1] == "Ours,2,0.7,3,0.6,0.9"
    assert files["curve_reward.csv"].splitlines()[-1] == "Ours,2,1.0,3,1.0,1.0"  # At the weight of step 1.
    rows = {(r["set"], r["row"], r["metric"]): r for r in csv.DictReader(io.StringIO(files["result.csv"]))}
    found = rows["2wiki_dev", f"'{AWKWARD}", "f1"]
    assert [float(found[key]) for key in ("mean", "sd", "lowest_seed", "highest_seed")] == [0.45, 0.1, 0.35, 0.55]


def test_two_reward_formulas_never_share_an_axis():
    panels = {curve.name: curve.panels for curve in learning_curves(two_arms(term="structure"))}
    assert panels["val_f1"] == [["reward=a", "reward=b"]]
    assert panels["reward"] == panels["val_reward"] == [["reward=a"], ["reward=b"]]


def test_arms_with_different_executors_each_keep_their_baseline_and_names_last(tmp_path):
    arms = without_curves(two_arms(one_search=2))
    rows = compare(arms)["sets"]["musique"]["rows"]
    assert list(rows)[2:] == ["(single_shot: reward=a)", "(single_shot: reward=b)", "(gold_plan)"]
    assert [found["em"] for found in rows.values()][2:] == pytest.approx([0.1, 0.2, 0.9])
    (tmp_path / "paper").mkdir()
    (stale := tmp_path / "paper/curve_val_f1.pdf").touch()
    (mine := tmp_path / "paper/curve_mine.pdf").touch()
    paper(tmp_path, arms, a="Small", single_shot="One search")
    table = paper(tmp_path, arms, b="Large", gold_plan="")["table.md"]
    assert re.findall(r"(?m)^\| (\w.*?) \|", table) == ["One search (Small)", "One search (Large)", "Small", "Large"]
    assert mine.exists() and not stale.exists()


def test_a_baseline_is_named_by_the_swept_value_behind_it_and_outlasts_a_hidden_arm(tmp_path):
    arms = {f"executor={e} reward={r}": [finished(0, 3, one_search=e)] for e in (1, 2) for r in "ab"}
    arms["executor=2 reward=a"][0].sets["musique"]["single_shot"] = answers(1)  # The same as the others, on one set.
    arms["executor=2 reward=b"][0].sets["musique"]["single_shot"] = answers(1)
    names = {"(single_shot: executor=2)": "Large"} | dict.fromkeys(list(arms)[:3], "")
    table = paper(tmp_path, without_curves(arms, planner_unchanged=True), **names)["table.md"]
    rows = re.findall(r"(?m)^\| (\w.*?) \|", table)
    assert rows == ["single_shot (executor=1)", "Large", "executor=2 reward=b", "gold_plan"] and " - " not in table
    assert "For executor=2 reward=b, training did not improve on val" in table


def test_a_curve_ends_where_a_seed_stops():
    arms = two_arms()
    arms["reward=a"][0].metrics.pop()
    points = next(learning_curves(arms)).points
    assert [(point.arm, point.step) for point in points] == [("reward=a", 1), ("reward=b", 1), ("reward=b", 2)]


def test_baselines_of_arms_with_no_seed_in_common_are_not_pooled():
    rows = compare({"a": [finished(0, 3)], "b": [finished(1, 3, one_search=2)]})["sets"]["musique"]["rows"]
    assert (rows["(single_shot: a)"]["em"], rows["(single_shot: b)"]["em"]) == pytest.approx((0.1, 0.2))


@pytest.mark.parametrize(
    ("names", "message"),
    [({"c": "C"}, "--name c: name one of these: reward=a, "), ({"a": "reward=b"}, "two rows would be called")],
)
def test_a_name_for_no_row_or_for_two_is_refused(tmp_path, names, message):
    with pytest.raises(InputError, match=message):
        paper(tmp_path, two_arms(), **names)
    assert not list(tmp_path.iterdir())
