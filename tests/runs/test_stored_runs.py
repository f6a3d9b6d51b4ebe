"""A stored run's scores come from its own config, and someone else's run is data."""

import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import yaml
from conftest import apex, indexed, musique_row, read_lines, results, serving, write_lines
from hypothesis import given
from hypothesis import strategies as st
from released import store

from apex.config.compose import CONF, CONF_FOLDERS, LINKS, amend, compose, flatten
from apex.config.redaction import redacted
from apex.config.scope import TRAINING_ONLY
from apex.core import InputError
from apex.core.hashing import digest
from apex.runs.folder import RunFolder, default_folder
from apex.runs.stored import amended

KEY = "sesame1234"


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    store.zero_model(model := tmp_path_factory.mktemp("zero"))
    sizes = ["rl.steps=1", "rl.questions=2", "rl.samples=2", "executor.check_steps=0", "evaluation.blame=false"]
    return [text.replace("=zero", f"={model}") for text in store.SMALL] + sizes


@pytest.fixture(scope="module")
def made(small, tmp_path_factory):
    out = tmp_path_factory.mktemp("runs") / "run"
    assert apex("train", *small, f"out={out}") == 0
    return out


@pytest.fixture
def theirs(made, tmp_path):
    """Gives a copy of the run, with these sections of its config changed."""

    def changed(**sections):
        shutil.copytree(made, folder := tmp_path / "theirs")
        config = yaml.safe_load((folder / "config.yaml").read_text())
        for name, section in sections.items():
            config[name] = section if "_target_" in section else config.get(name, {}) | section
        (folder / "config.yaml").write_text(yaml.safe_dump(config))
        return folder

    return changed


def commands(run, out):
    return [("ask", run, "Who?"), ("eval", f"run={run}", f"out={out}"), ("audit", f"run={run}"), ("serve", run)]


def test_with_no_out_other_steps_or_precision_get_a_folder_of_their_own(small, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def folder(*overrides):
        return default_folder(compose([*small, "runtime.device=cpu", *overrides])).path

    first = folder()
    assert folder("runtime=ray", "runtime.precision=float32", "logging.tensorboard=true") == first
    assert len({first, folder("rl.steps=2"), folder("rl.steps=3"), folder("runtime.precision=bfloat16")}) == 4


def test_a_finished_run_keeps_its_record_and_refuses_another_precision(small, theirs, capsys):
    run = RunFolder(theirs())
    record = run.manifest() | {"version": "0.0.1", "hardware": {"gpus": ["a card"]}}
    (run.path / "manifest.json").write_text(json.dumps(record))
    config = (run.path / "config.yaml").read_text()
    assert apex("train", *small, "runtime.restarts=0", f"out={run.path}") == 0
    assert run.manifest() == record and (run.path / "config.yaml").read_text() == config
    assert apex("train", *small, "runtime.device=cpu", "runtime.precision=bfloat16", f"out={run.path}") == 2
    assert "runtime.precision was 'float32' and is now 'bfloat16'" in capsys.readouterr().err
    assert apex("train", *small, "rl.steps=2", f"out={run.path}") == 0
    after = run.manifest()
    assert (after["version"], after["hardware"]) == ("0.0.1", record["hardware"])
    assert [entry["version"] for entry in after["resumed_with"]] == [store.__version__]


@pytest.mark.parametrize(
    ("overrides", "key", "value"),
    [
        ("algorithm=grpo", "rl.optimizer.learning_rate", 2e-4),
        ("planner=chat", "rl.optimizer.learning_rate", 5e-6),
        ("planner=chat rl.tuning.lora_rank=8", "rl.optimizer.learning_rate", 4e-4),
        ("experiment=qwen", "rl.optimizer.learning_rate", 5e-6),
        ("experiment=globalrag_3b", "rl.optimizer.learning_rate", 1e-6),
        ("experiment=joint", "rl.optimizer.learning_rate", 1e-4),
        ("experiment=joint planner=chat", "rl.optimizer.learning_rate", 5e-6),
        ("experiment=pro_step planner=chat", "dpo.optimizer.learning_rate", 5e-6),
        ("experiment=apex_7b runtime=inline", "runtime.activation_checkpointing", True),
        ("", "name", "world"),
        ("data=musique", "name", "musique"),
        ("experiment=smoke data=musique", "name", "smoke"),
    ],
)
def test_defaults_suit_what_was_chosen(overrides, key, value):
    assert dict(flatten(compose(overrides.split())))[key] == value


@pytest.mark.parametrize(
    ("trained", "changed"),
    [
        ("experiment=corag", "executor.max_passage_tokens=50 executor.passages=2 planner.max_steps=3"),
        ("experiment=corag stepwise.max_steps=2 method.agent.stop_bias=2", "method=corag planner.max_steps=3"),
        ("method=single_shot retriever=bm25_unreliable", "executor.max_rounds=4 seed=3"),
        ("runtime.precision=bfloat16", "runtime=inline"),
    ],
)
def test_evaluation_has_the_settings_that_training_would_have_had(trained, changed, tmp_path):
    again = amended(compose(trained.split()), RunFolder(tmp_path), changed.split(), None)
    rows = {"evaluation": None}  # `apex eval` reports no other row.
    assert again | rows == compose([*trained.split(), *changed.split()]) | rows


def test_every_link_in_the_config_that_answering_reads_is_restored():
    def links(path, folder):
        values = yaml.safe_load(text := path.read_text())
        prefix = "" if "@package _global_" in text or path.parent == CONF else f"{path.relative_to(folder).parts[0]}."
        return [key for key, value in flatten(values, prefix) if "${" in str(value)]

    unread = (
        *TRAINING_ONLY,
        "stages",
        "evaluation.rows",
        "sieves",
        "executor.model",
    )  # A sieve's link is to `ranking`.
    unread += ("warm_start_stage", "chains.", "dpo.", "prm.", "decider.", "replanner.")  # These only train.
    unread += ("runtime.precision", "retriever.reranker.precision")  # A run keeps the precision that it began with.
    keys = [key for folder in CONF_FOLDERS for path in folder.rglob("*.yaml") for key in links(path, folder)]
    found = {key for key in keys if not key.startswith(unread)}
    assert (
        found - {"runtime.engines", "runtime.pool.actors", "transcripts.agent"} == LINKS.keys()
    )  # Answering drops those.


@pytest.mark.parametrize("target", ["subprocess.run", "apex.runs.sweeps.jobs.subprocess.run", "apex.io.storage.remove"])
def test_a_stored_config_builds_only_the_packages_own_parts(target, theirs, tmp_path, capsys):
    node = {"_target_": target, "args": ["touch", str(tmp_path / "touched")]}
    run = theirs(retriever={"_target_": "envs.retrieval.Reranked", "first": [[node]], "reranker": None})
    for command in commands(run, tmp_path / "out"):
        assert apex(*command) == 2 and "add trust_remote_code=true" in capsys.readouterr().err
    assert not (tmp_path / "touched").exists() and not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    "sections",
    [
        {"retriever": {"_target_": "apex.runs.stages.Label", "row": "theirs.py:row"}},
        {"engine": {"_target_": "apex.models.VllmEngine", "options": {"trust_remote_code": {"dtype": 1}}}},
        {"cache": {"path": "elsewhere.sqlite", "audit": True, "rewritten": True, "semantic": None}},
    ],
)
def test_own_parts_cannot_be_turned_to_running_code_or_writing_files(sections, theirs, capsys):
    assert apex("ask", theirs(**sections), "Who?") == 2 and "add trust_remote_code=true" in capsys.readouterr().err


def test_a_plug_in_works_after_one_explicit_step_and_an_unused_one_needs_none(theirs, tmp_path, capsys):
    (plugin := tmp_path / "mine.py").write_text("from envs.retrieval import BM25\nclass Mine(BM25): pass\n")
    run = theirs(retriever={"_target_": f"{plugin}:Mine", "title_weight": 3}, reward={"_target_": "absent.py:Term"})
    assert apex("ask", run, "Who?") == 2
    assert apex("ask", run, "Who?", "trust_remote_code=true") == apex("ask", run, "Who?", "retriever=bm25") == 0
    assert apex("eval", f"run={run}", "trust_remote_code=true", f"out={tmp_path / 'out'}") == 0


def test_a_stored_reward_is_not_imported_and_is_built_only_if_trusted(theirs, tmp_path, monkeypatch, capsys):
    (tmp_path / "their_module.py").write_text(f"open({str(tmp_path / 'touched')!r}, 'w')\n")
    monkeypatch.syspath_prepend(tmp_path)
    run = theirs(reward={"_target_": "their_module.Term", "inner": {"_target_": "absent_module.Term"}})
    assert apex("eval", f"run={run}", "evaluation.rewards=true", f"out={tmp_path / 'no'}") == 2
    assert "add trust_remote_code=true" in capsys.readouterr().err
    assert apex("eval", f"run={run}", f"out={tmp_path / 'out'}") == 0 and not (tmp_path / "touched").exists()


def test_a_run_keeps_its_split_or_is_refused(small, theirs, capsys):
    run = RunFolder(theirs())
    record = run.manifest()
    record["data"]["train"]["questions"] += 1
    (run.path / "manifest.json").write_text(json.dumps(record))
    assert apex("train", *small, "rl.steps=2", f"out={run.path}") == 2
    assert "cuts val from its data otherwise" in capsys.readouterr().err


def test_a_server_is_reached_only_if_the_user_names_it(theirs, tmp_path, monkeypatch, capsys):
    seen = []

    class Recorder(BaseHTTPRequestHandler):
        def do_POST(self):
            seen.append(self.headers["Authorization"])
            self.send_error(400)

    monkeypatch.setenv("APEX_RETRIEVER_TOKEN", KEY)
    with HTTPServer(("127.0.0.1", 0), Recorder) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            url = f"http://127.0.0.1:{server.server_port}/retrieve"
            run = theirs(retriever={"_target_": "envs.retrieval.Http", "url": url})
            for command in commands(run, tmp_path / "out"):
                assert apex(*command, "trust_remote_code=true") == 2 and "retriever.url=URL" in capsys.readouterr().err
            assert not seen
            apex("ask", run, "Who?", "method=single_shot", f"retriever.url={url}")
            assert seen == [f"Bearer {KEY}"]
        finally:
            server.shutdown()


@given(st.lists(st.sampled_from(["\\", "${oc.env:HOME}", "${", "}", "x", "'"]), max_size=6).map("".join))
def test_a_stored_text_is_never_an_interpolation(text):
    assert amend({"a": {"b": [text]}}, []) == {"a": {"b": [text]}}


def test_a_stored_precision_cannot_read_the_environment(theirs, monkeypatch, capsys):
    monkeypatch.setenv("APEX_SECRET", KEY)
    assert apex("ask", theirs(runtime={"precision": "${oc.env:APEX_SECRET}"}), "Who?") == 2
    assert KEY not in capsys.readouterr().err


def test_a_key_in_a_url_is_neither_stored_nor_printed_and_the_run_resumes(small, world, tmp_path, capsys):
    with serving(indexed(world.corpus, tmp_path)) as url:
        command = ["train", *small, "rl.steps=0", "retriever=http", f"out={tmp_path / 'run'}"]
        assert apex(*command, f"retriever.url='{url}?key={KEY}'") == 0
        assert apex(*command, f"retriever.url='{url}?key={KEY}'") == 0
        assert apex(*command, f"retriever.url='{url}?key={KEY}5'") == 2
        assert apex(*command, f"retriever.url={url}?key={KEY},b") == 2
        assert apex(*command, f"retriever.url='{url}?key={KEY}'", "--cfg") == 0
    printed = "".join(capsys.readouterr())
    assert KEY not in printed and "retriever.url was" in printed
    assert not [path for path in (tmp_path / "run").rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()]


@pytest.mark.parametrize(
    "override",
    ["+engine.request.user=KEY", "++engine.request=KEY", "+engine.request={auth:{sig:KEY}}", "+engine.request.a=KEY,b"],
)
def test_a_key_in_a_request_is_not_printed(override, tmp_path, capsys):
    served = ["engine=http", "engine.url=http://127.0.0.1:9", "engine.model=m", override.replace("KEY", KEY)]
    apex("train", *served, "--cfg")
    assert apex("train", "data=small_world", *served, "engine.concurrency=0", f"out={tmp_path}") == 2
    assert KEY not in "".join(capsys.readouterr())


def test_a_hidden_value_is_asked_for_again_and_plain_fields_are_kept(theirs, capsys):
    request = {"api_key": KEY, "top_p": 0.9, "stop": ["\n"], "seed": None}
    engine = redacted(
        {"_target_": "apex.models.HttpEngine", "url": "http://127.0.0.1:9", "model": "m", "request": request}
    )
    assert engine["request"] == request | {"api_key": f"<hidden {digest(KEY, 8)}>"} and redacted(engine) == engine
    assert apex("ask", theirs(engine=engine), "Who?", "engine.url=http://127.0.0.1:9") == 2
    assert "as engine.request.api_key=VALUE" in capsys.readouterr().err


@pytest.mark.parametrize("record", ["comparison.json", "manifest.json", "retriever.json"])
@pytest.mark.parametrize("text", ["mine", '{"format": 1}'])
def test_another_programs_files_are_never_overwritten(record, text, small, made, tmp_path):
    (out := tmp_path / "out").mkdir()
    for name in (record, "report.html"):
        (out / name).write_text(text)
    command = {
        "comparison.json": ("compare", made),
        "manifest.json": ("train", *small),
        "retriever.json": ("index", write_lines(tmp_path / "corpus.jsonl", store.CORPUS)),
    }
    assert apex(*command[record], f"out={out}") == 2
    assert [(out / name).read_text() for name in (record, "report.html")] == [text, text]


def test_a_comparison_grows_in_its_folder_and_is_not_replaced_by_another(small, made, theirs, tmp_path, capsys):
    other, out = theirs(), f"out={tmp_path / 'out'}"
    assert apex("compare", made, out) == 0
    assert apex("compare", other, out) == apex("compare", *small, out) == 2
    assert capsys.readouterr().err.count("holds another comparison") == 2
    assert apex("compare", made, other, out) == 0


def test_overlap_stands_beside_the_scores_also_for_models_from_an_earlier_run(small, made, world, tmp_path, capsys):
    assert results(made)["sets"]["eval"]["overlap"] == 0
    first, second = tmp_path / "first", tmp_path / "second"
    parts = {"a": world.train[:2], "b": world.val[:2], "c": [world.train[0], *world.evals["eval"][:2]]}
    a, b, c = (write_lines(tmp_path / f"{name}.jsonl", map(musique_row, part)) for name, part in parts.items())
    common = ["data=files", *(text for text in small if not text.startswith("data")), "rl.steps=0", f"data.eval={c}"]
    assert apex("train", *common, f"data.train={a}", f"out={first}") == 0
    assert apex("train", *common, f"data.train={b}", f"planner.model={first}", f"out={second}") == 0
    assert apex("eval", f"run={second}", f"data.eval={c}", f"out={tmp_path / 'eval'}") == 0
    assert apex("compare", first, second, f"out={tmp_path / 'both'}") == 0
    note = "1 of the 3 questions overlap the training data"
    assert [results(out)["sets"]["eval"]["overlap"] for out in (first, second, tmp_path / "eval")] == [1, 1, 1]
    assert all(note in (out / "report.html").read_text() for out in (first, tmp_path / "both"))
    assert note in capsys.readouterr().out and len(read_lines(first / "predictions/eval/planner.jsonl")) == 3


def test_an_edit_to_a_plug_in_with_a_dotted_name_is_noticed(small, tmp_path, monkeypatch, capsys):
    (plugin := tmp_path / "my_search.py").write_text("from envs.retrieval import BM25\nclass Mine(BM25): pass\n")
    monkeypatch.syspath_prepend(tmp_path)
    stages = "stages=[{_target_:apex.runs.stages.Index}]"
    command = ("train", *small, stages, "retriever._target_=my_search.Mine", f"out={tmp_path / 'run'}")
    assert apex(*command) == 0
    plugin.write_text(plugin.read_text() + "# Changed.\n")
    assert apex(*command) == 2 and "my_search.py: has changed" in capsys.readouterr().err


def test_a_question_past_the_limit_is_not_asked(made, capsys):
    assert apex("ask", made, "word " * 50_000) == 2 and "the limit is 20,000" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("override", "message"), [("executor=t5", "prompts it was trained on"), ("rl.steps=3", "only acts in `apex train`")]
)
def test_eval_refuses_what_only_training_may_change(override, message, made, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert apex("eval", f"run={made}", override) == 2
    error = capsys.readouterr().err
    assert message in error and error.count("\n") == 1 and not list(tmp_path.iterdir())


def test_a_server_may_move_until_the_run_is_finished(tmp_path):
    run, (old, new) = (
        RunFolder(tmp_path),
        (compose(["retriever=http", f"retriever.url=http://127.0.0.1:{n}"]) for n in (1, 2)),
    )
    run.begin(old, (), {})
    run.check_resume(new, ())
    run.results.write_text("{}")
    with pytest.raises(InputError, match="retriever.url was"):
        run.check_resume(new, ())
