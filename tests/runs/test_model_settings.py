"""A model keeps its prompts, parser, limits and training questions, wherever it is named from."""

import json
import shutil
import tarfile

import pytest
import yaml
from conftest import TESTS, apex, musique_row, read_lines, results, write_lines
from released import store
from transformers import AutoTokenizer

import apex as library
from apex.config.compose import compose
from apex.core import InputError
from apex.runs import untrained
from apex.runs.folder import RunFolder
from apex.runs.implied import configure
from apex.runs.model_card import CARD_FILES, trained_keys
from apex.runs.stored import open_stored
from apex.runs.sweeps.grid import grid

QUICK = ["runtime=inline", "evaluation.plan_metrics.plan_f1=null", "evaluation.blame=false"]
TRUST = "trust_remote_code=true"
PROMPT = "Plan, for $5: {question}"
TAUGHT = ("check_steps", "composer_questions", "one_step_plans")


def train(home, name, *overrides):
    sizes = ["planner.max_new_tokens=4", "planner.sft.epochs=1", "executor.max_new_tokens=3", "executor.check_steps=0"]
    sizes += ["executor.composer_questions=0", "rl.steps=0", "reward=outcome", "logging.tensorboard=false"]
    rows = [f"evaluation.rows.{row}=null" for row in ("single_shot", "warm_start", "gold_plan")]
    models = [f"{role}.model={home / 'zero'}" for role in ("planner", "executor")]
    data = [f"data.train={home / name}.jsonl", f"data.eval={home / 'dev.jsonl'}"]
    return library.train(*QUICK, *sizes, *rows, *models, *data, *overrides, out=home / name).path


@pytest.fixture(scope="module")
def home(tmp_path_factory, world):
    """Holds the runs `a` and `b`, which differ in every kind of setting, and an export of `a`."""
    home = tmp_path_factory.mktemp("settings")
    store.zero_model(home / "zero")
    for name, examples in {"a": world.train[:3], "b": world.val[:3], "dev": world.evals["eval"][:2]}.items():
        write_lines(home / f"{name}.jsonl", map(musique_row, examples))
    (home / "parser.py").write_text("def steps(reply, first):\n    return [first]\n")
    planner = [f"planner.prompt='{PROMPT}'", "planner.max_steps=3", "planner.chat.stop=[x]"]
    parser = f"planner.parser={{_target_:'{home}/parser.py:steps',first:Who}}"
    run = train(home, "a", *planner, parser, "executor.passages=2", "executor.prompts.no_answer=none")
    train(home, "b", "executor.max_new_tokens=7", "executor.max_rounds=1", "executor.prompts.no_answer=pass")
    assert apex("export", run, "--out", home / "export") == 0
    return home


def answering(values, role):
    return {key: value for key, value in values[role].items() if key not in ("model", "sft", *TAUGHT)}


@pytest.fixture(params=["run", "models", "export", "exported model", "copied model", "old run", "old models"])
def place(request, home, tmp_path):
    """Gives a function from a role to one way of naming that model of the run `a`."""
    if request.param.startswith("old"):
        shutil.copytree(home / "a", tmp_path / "a")
        for path in (path for name in CARD_FILES for path in tmp_path.glob(f"a/models/*/{name}")):
            path.unlink()
    shutil.copytree(home / "a/models", tmp_path / "copies")
    places = {"run": f"{home}/a", "models": f"{home}/a/models/ROLE", "export": f"{home}/export"}
    places |= {"exported model": f"{home}/export/ROLE", "copied model": f"{tmp_path}/copies/ROLE"}
    places |= {"old run": f"{tmp_path}/a", "old models": f"{tmp_path}/a/models/ROLE"}
    return lambda role: places[request.param].replace("ROLE", role)


def test_a_model_brings_its_settings_and_questions_from_every_place(place, home, tmp_path):
    stored, named = RunFolder(home / "a").config(), [f"{role}.model={place(role)}" for role in ("planner", "executor")]
    values = configure(["experiment=smoke", *named, TRUST])
    found = library.evaluate(*named, *QUICK, TRUST, f"data.eval={home / 'a.jsonl'}", out=tmp_path / "out")
    if place("").startswith(
        f"{home}/export"
    ):  # It names its own copy of the parser, and no path of the machine that made it.
        stored["planner"]["parser"]["_target_"] = f"{home}/export/planner/apex_parser.py:steps"
    for role in ("planner", "executor"):
        assert answering(values, role) == answering(RunFolder(found.path).config(), role) == answering(stored, role)
    assert list(found.predictions()["plan"]) == [["Who"]] * 3
    assert results(found.path)["sets"]["eval"]["overlap"] == 3


def test_a_comparison_and_a_planner_named_alone_get_the_settings_too(home):
    assert grid([f"planner.model={home / 'a'}", TRUST, "seed=0,1"])[1].values["planner"]["prompt"] == PROMPT
    values = untrained.config([f"planner.model={home / 'export/planner'}", TRUST])
    assert (values["executor"]["model"], values["executor"]["passages"]) == (str(home / "export/executor"), 2)


def test_what_the_user_sets_wins_and_the_rest_stays(home, tmp_path):
    named = [f"planner.model={home / 'a'}", f"executor.model={home / 'a'}", "planner.parser=null"]
    values = configure([*named, "planner.max_steps=5", "planner.chat.system=Hi", "executor.max_rounds=4"])
    planner, executor = values["planner"], values["executor"]
    assert (planner["max_steps"], planner["parser"], planner["prompt"]) == (5, None, PROMPT)
    assert (planner["chat"]["system"], planner["chat"]["stop"]) == ("Hi", ["x"])
    assert (executor["passages"], executor["single_shot_passages"], executor["question_passages"]) == (2, 8, 8)

    planner = configure([*named, "planner=chat"])["planner"]
    assert (planner["prompt"], planner["max_steps"]) == (compose(["planner=chat"])["planner"]["prompt"], 3)
    (tmp_path / "experiment").mkdir()
    (tmp_path / "experiment/mine.yaml").write_text("# @package _global_\nplanner: {max_steps: 4}\n")
    planner = configure([*named, "experiment=mine"], tmp_path)["planner"]
    assert (planner["prompt"], planner["max_steps"]) == (PROMPT, 4)


def test_a_chat_planner_of_a_run_gets_a_chat_models_learning_rate(home, tmp_path):
    shutil.copytree(home / "b", tmp_path / "b")
    tokenizer = AutoTokenizer.from_pretrained(home / "zero")
    tokenizer.chat_template = "{% for message in messages %}{{ message.content }}{% endfor %}"
    tokenizer.save_pretrained(tmp_path / "b/models/planner")
    values = configure([f"planner.model={tmp_path / 'b'}"])
    assert values["rl"]["optimizer"]["learning_rate"] == 5e-6 and values["planner"]["prompt"] == "Steps: {question}"


def test_a_models_parser_runs_only_if_trusted_and_goes_with_it(home, tmp_path, capsys):
    shutil.copytree(home / "export", theirs := tmp_path / "theirs")
    card = theirs / "planner/apex.json"
    card.write_text(card.read_text().replace(str(home), "/another/machine"))
    (theirs / "planner/apex_parser.py").write_text(
        f"open({str(tmp_path / 'touched')!r}, 'w').close()\ndef steps(reply, first):\n    return [first, 'Why?']\n"
    )
    named, out = f"planner.model={theirs}", f"out={tmp_path / 'out'}"
    for command in (["train"], ["eval"], ["eval", f"run={home / 'b'}"], ["ask", home / "b", "Who?"]):
        assert apex(*command, named) == 2 and "add trust_remote_code=true" in capsys.readouterr().err
    with pytest.raises(InputError, match="add trust_remote_code=true"):
        library.evaluate(library.load(home / "a", TRUST), named)
    assert not (tmp_path / "touched").exists()
    assert apex("eval", f"run={home / 'b'}", named, TRUST, out) == 0
    assert read_lines(tmp_path / "out/predictions/eval/planner.jsonl")[0]["plan"] == ["Who", "Why?"]


def test_a_card_holds_plain_text_and_sets_nothing_but_its_models_settings(home, tmp_path):
    shutil.copytree(home / "b/models/planner", theirs := tmp_path / "theirs")
    planner = {"chat": {"system": "${oc.env:HOME}"}, "model": "other", "sft": {"epochs": 9}}
    card = {"format": 1, "settings": {"planner": planner, "engine": {"url": "http://127.0.0.1:9"}}}
    (theirs / "apex.json").write_text(json.dumps(card))
    expected = compose([f"planner.model={theirs}"])
    expected["planner"]["chat"]["system"] = "${oc.env:HOME}"
    assert configure([f"planner.model={theirs}"]) == expected
    for damaged in ("", "[]", '{"format": 1}', '{"format": 1, "settings": {"planner": 3}}'):
        (theirs / "apex.json").write_text(damaged)
        with pytest.raises(InputError, match="apex.json: .*damaged"):
            configure([f"planner.model={theirs}"])


def test_a_planner_is_evaluated_with_another_runs_executor(home, tmp_path, capsys):
    a, b, out = home / "a", home / "b", tmp_path / "out"
    both = write_lines(tmp_path / "both.jsonl", read_lines(home / "a.jsonl") + read_lines(home / "b.jsonl"))
    shutil.copytree(a, without := tmp_path / "a")
    shutil.rmtree(without / "models/executor")
    found = library.evaluate(without, f"executor.model={b}", f"data.eval={both}", TRUST, out=out)
    config = RunFolder(out).config()
    assert config["planner"] == RunFolder(a).config()["planner"]
    assert answering(config, "executor") == answering(RunFolder(b).config(), "executor")
    assert set(found.predictions()["answer"]) == {"x" * 7} and results(out)["sets"]["eval"]["overlap"] == 6
    assert found.ask("Who?")[0].answer == library.load(out, TRUST).ask("Who?")[0].answer == "x" * 7
    assert library.load(a, TRUST, f"executor.model={b}", "executor.max_new_tokens=2").ask("Who?")[0].answer == "xx"
    assert f"as the executor, {b}" in (out / "report.html").read_text()


def test_the_stock_model_that_a_run_began_with_is_not_taken_for_its_trained_one(home, tmp_path, capsys):
    command = ["eval", f"run={home / 'b'}", f"out={tmp_path}"]
    assert apex(*command) == 0
    assert apex(*command, f"executor.model={home / 'zero'}") == 2
    assert "evaluation of another executor" in capsys.readouterr().err


def test_a_shared_cache_never_answers_for_another_executor(home, tiny_folder, tmp_path):
    def hits(name, *overrides):
        cache = ["cache=exact", f"cache.path={tmp_path / 'cache.sqlite'}", "method=gold_plan"]
        found = library.evaluate(home / "b", *cache, *overrides, out=tmp_path / name)
        return results(found.path)["sets"]["eval"]["cache"]["exact"]["hits"]

    assert hits("first") == hits("other", f"executor.model={tiny_folder('llama')}") < hits("again")
    assert hits("composing", "executor.keep_last=0.5") == hits("once more")


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
def test_a_released_run_and_export_bring_what_they_recorded(release, tmp_path, caplog):
    with tarfile.open(TESTS / f"released/{release}.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    store.rewrite(tmp_path, store.HOME, str(tmp_path))
    store.rewrite(tmp_path, "Next step for", "What next for")
    store.rewrite(tmp_path, "Answer the question", "Tell me")
    stored = yaml.safe_load((tmp_path / "pro_step/config.yaml").read_text())
    for name in ("pro_step", "pro_step/models/planner", "exported", "exported/planner"):
        values = untrained.config([f"planner.model={tmp_path / name}"])
        assert values["method"]["name"] == "stepwise"
        assert values["stepwise"]["prompts"] == stored["stepwise"]["prompts"]
        assert values["executor"]["prompts"]["answer"] == stored["executor"]["prompts"]["answer"]
        assert values["planner"]["max_new_tokens"] == (4 if name.startswith("pro_step") else 64)
    assert trained_keys(str(tmp_path / "pro_step/models/planner")) == RunFolder(tmp_path / "pro_step").trained_keys()
    assert apex("export", tmp_path / "pro_step", "--out", tmp_path / "again") == 0
    assert trained_keys(str(tmp_path / "again/planner")) == RunFolder(tmp_path / "pro_step").trained_keys()
    with pytest.raises(InputError, match="was taught to ask step by step"):
        configure([f"planner.model={tmp_path / 'pro_step'}", "planner.sft.epochs=0"])


def test_a_model_that_was_trained_as_an_agent_is_asked_as_that_agent(home, tmp_path):
    run = RunFolder(tmp_path)
    run.begin(values := compose(["experiment=search_r1", "method.agent.prompt='Q: {question}'"]), (), {})
    shutil.copytree(home / "zero", run.model("planner"))
    named = f"planner.model={run.model('planner')}"
    assert untrained.config([named])["method"] == values["method"]
    assert open_stored(RunFolder(home / "b"), [named], None, "eval")[0]["method"] == values["method"]


def test_a_planner_that_never_saw_a_plan_is_refused_before_the_data_is_read(home, capsys):
    stock = ["planner.model=google/flan-t5-small", "data.eval=absent.jsonl"]
    for command in (stock, [f"run={home / 'b'}", *stock], ["executor.model=google/flan-t5-small", *stock[1:]]):
        assert apex("eval", *command) == 2 and "planner=few_shot" in capsys.readouterr().err
    assert apex("eval", *stock, "method=single_shot") == 2 and "absent.jsonl" in capsys.readouterr().err


@pytest.mark.parametrize(
    "key", ["planner.model", "executor.model", "evaluation.plan_metrics.plan_f1.matcher.encoder.model"]
)
def test_a_mistyped_model_is_refused_before_the_data_is_read(key, home, tmp_path, capsys):
    given = [f"planner.model={home / 'zero'}", f"{key}={tmp_path / 'mistyped'}", "data.eval=absent.jsonl"]
    commands = [["train", "data.train=absent.jsonl"], ["eval"]] + [["eval", f"run={home / 'b'}"]] * (key.count(".") < 2)
    for command in commands:
        assert apex(*command, *given) == 2
        assert ".model: cannot load the model" in capsys.readouterr().err


@pytest.mark.parametrize("exists", [True, False])
def test_an_export_goes_through_a_link_and_leaves_the_users_files(exists, home, tmp_path):
    (link := tmp_path / "link").symlink_to(target := tmp_path / "disk")
    if exists:
        target.mkdir()
        (target / ".gitignore").write_text("*")
    assert apex("export", home / "b", "--out", link) == 0
    assert link.is_symlink() and sorted(path.name for path in tmp_path.iterdir()) == ["disk", "link"]
    written = ["README.md", "agent.json", "executor", "planner", "trained_on.json"]
    assert sorted(path.name for path in target.iterdir()) == [".gitignore"] * exists + written
    assert configure([f"executor.model={link}"])["executor"]["max_new_tokens"] == 7
