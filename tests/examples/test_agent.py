"""An exported agent, as its page shows it."""

import json
import re
import shlex
import shutil
from contextlib import ExitStack, chdir

import pytest
from conftest import ROOT, continuing, listening, musique_row, read_lines, results, write_lines
from huggingface_hub import ModelCard, constants

import apex
from apex.cli.main import main
from apex.core import InputError
from apex.io.server import Limits
from apex.serving.service import open_server

PAGE = (ROOT / "docs/agent.md").read_text()
COMMANDS = [
    shlex.split(line)[1:] for block in re.findall(r"```sh\n(.*?)```", PAGE, re.S) for line in block.splitlines()
]
LEASE = "The lease was signed by Ann Lee. Who wrote it is not known."


@pytest.fixture(scope="module")
def home(recipe, run, world, tmp_path_factory):
    """A folder with a run that has files and a parser of its own, and with its export."""
    home = tmp_path_factory.mktemp("home")
    (home / "my_docs").mkdir()
    (home / "my_docs/lease.txt").write_text(LEASE)
    (home / "parsing.py").write_text("def steps(reply):\n    return reply.splitlines()\n")
    with chdir(home):
        write_lines(home / "train.jsonl", map(musique_row, world.train[:8]))
        write_lines(home / "dev.jsonl", map(musique_row, world.evals["eval"][:4]))
        data = ["data=files", "data.train=train.jsonl", "data.eval=dev.jsonl", "rl.steps=1", "support_model=null"]
        apex.train(*recipe, *continuing(run), *data, out="runs/mine")
        assert main(COMMANDS[0]) == 0
    return home


def test_the_pages_commands_and_code_run_with_the_run_gone(home, tmp_path, monkeypatch, capsys, caplog):
    monkeypatch.chdir(shutil.copytree(home, tmp_path / "elsewhere", ignore=shutil.ignore_patterns("runs")))
    monkeypatch.setenv("APEX_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    ask, evaluate, serve = COMMANDS[1:]
    assert main(ask) == 0 and "Ann Lee" in capsys.readouterr().out
    (index,) = (tmp_path / "cache/indexes").glob("*/index")
    built = index.stat().st_mtime_ns
    assert main(evaluate) == 0 and results(tmp_path / "elsewhere/runs/check")["sets"]["eval"]["n"] == 4
    first = read_lines(tmp_path / "elsewhere/runs/check/predictions/eval/planner.jsonl")[0]
    assert apex.load("runs/check").ask(first["question"])[0].answer == first["answer"]

    loading, posting = re.findall(r"```python\n(.*?)```", PAGE, re.S)
    exec(loading, names := {})
    with ExitStack() as closing:
        server = open_server(serve[1], serve[2:], None, Limits(10_000, 8, 8), closing)
        with listening(server.app) as url:
            exec(posting.replace("http://127.0.0.1:8000", url), names)
    assert names["found"]["answer"] == names["episode"].answer and names["found"]["passages"][0]["text"] == LEASE
    assert index.stat().st_mtime_ns == built and len(list((tmp_path / "cache/indexes").iterdir())) == 1


def test_an_export_answers_as_its_run_does_and_knows_its_training_questions(home, tmp_path):
    data = [f"data.eval=[{home / 'train.jsonl'},{home / 'dev.jsonl'}]"]
    found = apex.evaluate(home / "agents/mine", *data, out=tmp_path / "a").path
    assert results(found)["sets"]["train"]["overlap"] == 8
    ours, theirs = found / "predictions/dev/planner.jsonl", home / "runs/mine/predictions/eval/planner.jsonl"
    assert [(line["plan"], line["answer"]) for line in read_lines(ours)] == [
        (line["plan"], line["answer"]) for line in read_lines(theirs)
    ]
    with pytest.raises(InputError, match="has no corpus; add data.corpus"):
        apex.load(home / "agents/mine").ask("Who?")


def test_an_export_holds_no_path_or_secret_and_its_own_parser_needs_trust(home, tmp_path):
    run = shutil.copytree(home / "runs/mine", tmp_path / "run")
    config = (run / "config.yaml").read_text()
    config = config.replace("parser: null", f"parser: {{_target_: '{home / 'parsing.py'}:steps'}}")
    config = config.replace("wandb: null", "wandb: {entity: private-team}")
    (run / "config.yaml").write_text(
        config + "teacher: {_target_: a.B, url: 'http://private-host/v1?key=private'}\n"
        "mine: {_target_: a.B, dsn: 'postgresql://private', cache: '~private/x'}\n"
    )
    assert main(["export", str(run), "--out", str(out := tmp_path / "out")]) == 0
    for path in (path for path in out.rglob("*") if path.is_file()):
        assert not re.search(f"{tmp_path.parent.parent}|{ROOT}|private".encode(), path.read_bytes()), path
    corpus = f"data.corpus={home / 'my_docs'}"
    with pytest.raises(InputError, match="trust_remote_code=true"):
        apex.load(out, corpus)
    assert apex.load(out, corpus, "trust_remote_code=true").ask("Who signed the lease?")[0].passages


def test_the_card_has_the_base_models_data_reward_and_scores(home):
    card, scores = ModelCard.load(home / "agents/mine/README.md"), results(home / "runs/mine")["sets"]["eval"]["rows"]
    assert card.data.pipeline_tag == "question-answering"
    for fact in ("planner gpt2, executor t5", "train.jsonl (8 rows)", "× answer", "apex ask AGENT"):
        assert fact in card.text
    assert re.search(rf"\| planner \|.*\| {100 * scores['planner']['f1']:.1f} ", card.text)


def test_a_hub_name_works_wherever_the_folder_does(home, tmp_path, monkeypatch):
    """The hub's cache holds it, as after a download."""
    repository, commit = tmp_path / "hub/models--ann--agent", "0" * 40
    snapshot = shutil.copytree(home / "agents/mine", repository / "snapshots" / commit)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(commit)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.chdir(home)
    assert apex.load("ann/agent", "data.corpus=my_docs").ask("Who signed the lease?")[0].passages[0].text == LEASE
    quick = ["data.eval=dev.jsonl", "runtime=inline", "evaluation.plan_metrics.plan_f1=null"]
    for number, models in enumerate((["run=ann/agent"], ["planner.model=ann/agent"])):
        assert main(["eval", *models, *quick, f"out={tmp_path / str(number)}"]) == 0
        assert str(snapshot) in json.dumps(json.loads((tmp_path / f"{number}/manifest.json").read_text())["inputs"])


def test_some_of_the_models_are_no_agent(home, tmp_path, capsys):
    assert main(["export", str(home / "runs/mine"), "--role", "planner", "--out", str(tmp_path / "part")]) == 0
    assert main(["ask", str(tmp_path / "part"), "Who?"]) == 2 and "all of its roles" in capsys.readouterr().err
