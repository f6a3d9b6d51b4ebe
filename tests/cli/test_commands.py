"""Bad input, `--help` and `apex score`. No run is trained here."""

import json
import subprocess
import sys

import pytest
from conftest import write_lines

from apex.cli.main import main


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train rl.stepz=3", "unknown config key rl.stepz; did you mean rl.steps?"),
        ("train +rl.stepz=3", "unknown config key rl.stepz"),
        ("train +colour=red", "unknown config key colour"),
        ("train +retriever.k9=3", "unknown config key retriever.k9"),
        ("train +reward.terms.answer.wieght=3", "unknown config key reward.terms.answer.wieght"),
        ("train rl.ratio=word", "rl.ratio is 'word'"),
        ("train evaluation.plans_only=[dev]", "the eval sets are: eval"),
        ("compare", "give a grid"),
        ("compare reward=default,best", "choose from: apex, default"),
        ("compare rl.samples=4,1", "rl.samples must be 2 or more"),
        ("compare seed=0,1 seed=2", "seed is given twice"),
        ("compare seed=0,1 --arm reward=apex", "a name comes first"),
        ("compare reward=apex,outcome --baseline default", "name one of these: reward=apex, reward=outcome"),
        ("compare data=small_world data.seed=0,1", "would be evaluated on different questions"),
        ("compare data=small_world seed=0,1 out=.", "holds files that are not a comparison"),
        ("compare . nowhere", "is not a run folder"),
        ("compare . seed=0,1", "run folders or a grid, not both"),
        ("train -m reward=default,best", "choose from: apex, default"),
        ("audit reward=outcome", "add run=DIR"),
        ("audit --rewordings none.jsonl", "none.jsonl: cannot be read"),
        ("audit reward=apex,default", "run one audit for each"),
        ("audit data=files", "add data.train=FILE"),
        ("report .", "is not a run folder"),
        ("train rl.steps=many", "rl.steps is 'many'"),
        ("train rl.samples=1", "rl.samples must be 2 or more"),
        ("train data.train_size=lots", "data.train_size is 'lots'"),
        ("train planner.prompt=Plan", "planner.prompt must contain {question}"),
        ("train reward=best", "choose from: apex, default"),
        ("train seed=1,2", "several runs"),
        ("train reward=null", "reward is a group"),
        ("train hydra.run.dir=x", "the run folder is `out`"),
        ("train environment.batch_size=0", "environment.batch_size is 0"),
        ("train runtime.pool.actors=0", "runtime.pool.actors is 0"),
        ("train evaluation.rows.warm_start.planner=typo", "use planner, warm_start or null"),
        ("train steps", "write KEY=VALUE"),
        ("train data=world data.train=a.jsonl", "add data=files"),
        ("train data=files", "data.train is not set"),
        ("train data=files data.train=no(such).jsonl", "no(such).jsonl: cannot be read"),
        ("train planner.model=./nowhere/at/all", "cannot load the model"),
        ("train retriever._target_=mine.py:Mine", "mine.py is not a Python file"),
        ("train runtime.device=tpu", "runtime.device is 'tpu': input should be 'auto', 'cpu' or 'cuda'"),
        ("train out=.", "holds files that are not a run"),
        ("eval data.eval=a.jsonl", "run=DIR"),
        ("eval run=.", "is not a run folder"),
        ("ask . Who?", "is not a run folder"),
    ],
)
def test_bad_input_exits_2_with_one_line_and_writes_nothing(arguments, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes.txt").write_text("mine")
    assert main(arguments.split()) == 2
    error = capsys.readouterr().err
    assert message in error and error.count("\n") == 1
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


@pytest.mark.parametrize("command", ["train", "eval", "ask", "compare", "audit", "score", "report"])
def test_help_imports_nothing_heavy(command):
    shown = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "apex", command, "--help"], capture_output=True, text=True
    )
    assert shown.returncode == 0 and f"usage: apex {command}" in shown.stdout
    assert not any(f" {name}\n" in shown.stderr for name in ("torch", "numpy", "hydra", "ray"))


def score(tmp_path, capsys, gold, predictions, *options):
    files = write_lines(tmp_path / "gold.json", gold), write_lines(tmp_path / "predictions.jsonl", predictions)
    code, shown = main(["score", *map(str, files), "--json", *options]), capsys.readouterr()
    return json.loads(shown.out) if code == 0 else shown.err


def test_score_uses_each_data_sets_rule_and_counts_missing_predictions(tmp_path, capsys):
    predictions = [{"id": "a", "answer": "yes it is"}, {"id": " a", "answer": "x", "plan": "unread"}]
    for key, f1 in (("id", 0.5), ("_id", 0.0)):
        gold = [{key: name, "question": "Q?", "answer": answer} for name, answer in (("a", "yes"), ("b", "The The"))]
        found = score(tmp_path, capsys, gold, predictions)
        assert (found["n"], found["f1"], found["missing"], found["unknown"]) == (2, f1 / 2, 1, 1)
        assert found["rows"] == [{"id": "a", "em": 0, "f1": f1}, {"id": "b", "em": 0, "f1": 0}]
    assert "predictions.jsonl:3: the id 'a' is also at" in score(tmp_path, capsys, gold, predictions * 2)


def test_a_row_with_two_ids_has_the_same_one_as_gold_and_as_a_prediction(tmp_path, capsys):
    rows = [{"id": 0, "_id": "a", "question": "Q?", "answer": "yes"}]
    assert score(tmp_path, capsys, rows, rows)["f1"] == 1


def test_score_gives_the_plan_terms_at_step_0_without_format(tmp_path, capsys):
    steps = [{"question": "Solaris >> director", "answer": "A"}, {"question": "#1 >> place of birth", "answer": "B"}]
    gold = [{"id": name, "question": "Q?", "answer": "B", "question_decomposition": steps} for name in "abc"]
    plan = ["Who directed Solaris?", "Where was #1 born?"]
    predictions = [{"id": "a", "answer": "", "plan": plan}, {"id": "b", "answer": "", "plan": plan[:1]}]

    def rewards(name):
        return [row["plan_reward"] for row in score(tmp_path, capsys, gold, predictions, "--reward", name)["rows"]]

    assert rewards("apex") == pytest.approx([1, 2 / 3, 0])
    assert rewards("default")[0] == pytest.approx(1, abs=1e-5)
    assert rewards("outcome") == [0, 0, 0]
