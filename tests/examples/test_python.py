"""The Python interface, as its reference and the notebook show it."""

import re
import subprocess
import sys

import nbformat
import pytest
from conftest import ROOT, continuing, results
from nbclient import NotebookClient

import apex
from apex.core import InputError
from apex.models import LanguageModel


def test_importing_apex_imports_nothing_heavy():
    code = "import sys, apex; apex.train, apex.load, apex.evaluate; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "apex" in loaded and not {"torch", "numpy", "pandas", "pydantic", "hydra", "ray", "rich"} & {*loaded}


def test_the_references_blocks_run_in_order(recipe, run, tmp_path, monkeypatch, capsys):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)
    names = {"tiny": [*recipe, *continuing(run), "rl.steps=1"]}
    monkeypatch.chdir(tmp_path)
    exec("\n".join(blocks).replace('apex.train("experiment=smoke"', "apex.train(*tiny"), names)
    assert "closed_book" in capsys.readouterr().out
    assert not apex.load("runs/closed_book").ask("Who directed it?")[0].passages

    (tmp_path / "own.py").write_text(blocks[-1])
    own = apex.evaluate(names["run"], "method.name=own", "method.agent._target_=own.py:PlanAndRun", out="own")
    ours, theirs = own.predictions().query("row == 'own'"), names["run"].predictions().query("row == 'planner'")
    assert len(ours) and list(ours.answer) == list(theirs.answer) and list(ours.plan) == list(theirs.plan)


def test_the_notebook_runs_and_shows_progress_bars(recipe, run, tmp_path):
    notebook = nbformat.read(ROOT / "examples/tour.ipynb", as_version=4)
    settings, training = [cell for cell in notebook.cells if cell.cell_type == "code"][:2]
    settings.source += f"\nsettings = {[*recipe, *continuing(run), 'rl.steps=2']!r}"
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()

    assert any(output.output_type == "display_data" for output in training.outputs)
    kinds = {kind for cell in notebook.cells for output in cell.get("outputs", ()) for kind in output.get("data", ())}
    assert {"image/png", "text/html"} <= kinds


@pytest.mark.parametrize("spelt", [str, lambda path: path], ids=["string", "path"])
def test_a_loaded_run_answers_in_batches_as_it_was_evaluated_and_loads_its_models_once(run, spelt, monkeypatch):
    loads, load = [], LanguageModel.load
    monkeypatch.setattr(
        LanguageModel, "load", lambda name, *rest, **more: loads.append(name) or load(name, *rest, **more)
    )
    with apex.load(spelt(run)) as loaded:
        expected = loaded.predictions().query("row == 'planner'").head(4)
        episodes = loaded.ask(list(expected.question))
        assert loaded.ask(expected.question.iloc[0])[0].answer == episodes[0].answer
    assert [episode.answer for episode in episodes] == list(expected.answer)
    assert len(loads) == len(set(loads)) == 2


def test_the_results_table_has_the_scores_of_results_json(run):
    table = apex.load(run).results().set_index(["set", "row"])
    stored = {(s, r): row["f1"] for s, found in results(run)["sets"].items() for r, row in found["rows"].items()}
    assert table.f1.to_dict() == stored


def test_bad_input_raises_an_input_error_and_writes_nothing(run, tmp_path):
    with pytest.raises(InputError, match=r"rl\.steps"):
        apex.train("rl.step=3", out=tmp_path / "run")
    with pytest.raises(InputError, match="a list is not an override"):
        apex.train(["rl.steps=3"], out=tmp_path / "run")
    with pytest.raises(InputError, match="nowhere"):
        apex.load(tmp_path / "nowhere")
    with pytest.raises(InputError, match="question"):
        apex.load(run).ask(["Who?", " "])
    assert not list(tmp_path.iterdir())
