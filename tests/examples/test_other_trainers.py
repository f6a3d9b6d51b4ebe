"""Training by TRL and by verl, as their page shows it."""

import re
import runpy
import shlex
import shutil
import sys

import pytest
from conftest import ROOT
from pyarrow import parquet
from transformers import AutoTokenizer
from trl import GRPOTrainer

import apex
from apex.agents import Planner
from apex.cli.main import main
from apex.core import Turn
from apex.models import LanguageModel, TorchEngine

PAGE = (ROOT / "docs/other-trainers.md").read_text()
SCRIPT = ROOT / "examples/trl/train_planner.py"
SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(scope="module")
def chat_planner(run, tmp_path_factory):
    """The run's planner, with a chat template that gives the prompt that it was taught."""
    folder = shutil.copytree(run / "models/planner", tmp_path_factory.mktemp("chat") / "planner")
    tokenizer = AutoTokenizer.from_pretrained(folder)
    tokenizer.chat_template = "{% for m in messages %}{{ m.content }}{{ '\\n\\n' if m.role == 'user' }}{% endfor %}"
    tokenizer.save_pretrained(folder)
    return folder


def command(first_word, run, model):
    (line,) = [block for block in re.findall(r"```sh\n(.*?)\n```", PAGE) if block.startswith(first_word)]
    return [word.replace("runs/mine", str(run)).replace(SMALL_MODEL, str(model)) for word in shlex.split(line)[1:]]


def test_the_page_shows_the_example_which_is_short():
    code = SCRIPT.read_text().split("\n\n", 1)[1]
    assert f"```python\n{code}```" in PAGE and len(SCRIPT.read_text().splitlines()) < 15


def test_trl_trains_on_the_rewards_that_our_loop_gives_the_same_tokens(run, chat_planner, tmp_path, monkeypatch):
    batches, calculate = [], GRPOTrainer._calculate_rewards

    def watched(trainer, rows, prompts, completions, token_ids):
        rewards = calculate(trainer, rows, prompts, completions, token_ids)
        batches.append((trainer, [row["id"] for row in rows], token_ids, rewards.nansum(1).tolist()))
        return rewards

    arguments = [
        *command("python", run, chat_planner)[1:],
        "rl.steps=4",
        "schedule=linear",
        "planner.max_new_tokens=32",
    ]
    monkeypatch.setattr(GRPOTrainer, "_calculate_rewards", watched)
    monkeypatch.setattr(sys, "argv", [str(SCRIPT), *arguments])
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(SCRIPT))

    engine = TorchEngine(LanguageModel.load(str(chat_planner)))
    with apex.load_environment(*arguments) as env:
        planner, finished = Planner(engine, env.reader.settings), []
        for step, (_, ids, token_ids, totals) in enumerate(batches, 1):
            replies = [engine.model.codec.completion(Turn("", (), tuple(tokens))) for tokens in token_ids]
            monkeypatch.setattr(engine, "generate", lambda *_, replies=replies: [[reply] for reply in replies])
            examples = list(map(env.example, ids))
            episodes = planner.plan([example.question for example in examples])
            ours = env._plans.score_plans(examples, episodes, step, 4)
            assert totals == pytest.approx([score.total for score in ours], abs=1e-5)
            finished += [reply.finished for reply in replies]
        assert env.weights(1) != env.weights(3) and len(set(finished)) == 2
        assert any(any(totals) for *_, totals in batches[:3])
        assert {f"rewards/{name}/mean" for name in env.weights()} <= batches[0][0].state.log_history[0].keys()
    assert main(["eval", f"run={run}", "planner.model=runs/trl", "planner=chat", "out=check"]) == 0


def test_verl_gets_the_environments_prompts_and_the_documented_command(
    run, chat_planner, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    arguments = command("apex export", run, chat_planner)
    assert main(arguments) == 0
    printed = capsys.readouterr().out
    assert shlex.join(["apex", "serve", *arguments[1:4]]) in printed
    assert re.findall(r"^ +'?([+\w.]+)=", printed, re.MULTILINE) == re.findall(r"^ +([+\w.]+)=", PAGE, re.MULTILINE)
    with apex.load_environment(*arguments[1:4]) as env:
        for split in ("train", "val"):
            rows = parquet.read_table(f"verl_data/{split}.parquet").to_pylist()
            assert [{"id": row["extra_info"]["id"], "prompt": row["prompt"]} for row in rows] == list(
                env.dataset(split)
            )
    assert "apex" not in re.findall(
        r"^(?:from|import) (\w+)", (tmp_path / "verl_data/compute_score.py").read_text(), re.M
    )


def test_verl_is_not_given_a_planner_without_a_chat_template(run, tmp_path, capsys):
    assert main(["export", str(run), "--for", "verl", "--out", str(tmp_path / "verl")]) == 2
    assert "verl trains chat models" in capsys.readouterr().err and not list(tmp_path.iterdir())
