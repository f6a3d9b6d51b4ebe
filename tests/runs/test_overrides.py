"""With trained models, every override takes effect or is refused. A folder is known by its contents, not its path."""

import json
import shutil
from contextlib import ExitStack

import pytest
from conftest import apex, musique_row, results, write_lines
from released import store

import apex as library
from apex.cluster.placement import Cluster
from apex.cluster.ray_runtime import loopback_cluster
from apex.cluster.resource_request import ResourceRequest
from apex.config.compose import compose, flatten
from apex.config.overrides import quote, within
from apex.config.schema import validate
from apex.core import InputError
from apex.runs import device, trained, untrained
from apex.runs.answerer import Answerer
from apex.runs.folder import RunFolder
from envs.retrieval import BM25

SMALL = [text for text in store.SMALL if not text.startswith("data")]
SMALL += ["rl.questions=2", "rl.samples=2", "rl.steps=1", "executor.check_steps=0", "executor.composer_questions=0"]
SMALL += [f"evaluation.rows.{row}=null" for row in ("single_shot", "warm_start", "gold_plan")]
SMALL += ["data.train=train.jsonl", "data.eval=dev.jsonl", "evaluation.blame=false"]


@pytest.fixture(scope="module")
def original(tmp_path_factory, world):
    """A project's folder with data, a starting model, a parser of its own, and a run."""
    home = tmp_path_factory.mktemp("project")
    store.zero_model(home / "zero")
    write_lines(home / "train.jsonl", map(musique_row, world.train[:3]))
    write_lines(home / "dev.jsonl", map(musique_row, world.val[:2]))
    write_lines(home / "corpus.jsonl", store.CORPUS)
    (home / "own.py").write_text("def steps(reply):\n    return ['Who?']\n")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(home)
        library.train(*SMALL, out="run")
    return home


@pytest.fixture
def project(original, tmp_path, monkeypatch):
    """Gives a copy of the project as the current folder, while the original is away, as after a move."""
    shutil.copytree(original, tmp_path / "project")
    monkeypatch.chdir(tmp_path / "project")
    monkeypatch.setenv("APEX_CACHE", str(tmp_path / "cache"))
    away = original.rename(original.with_name("away"))
    yield tmp_path / "project"
    away.rename(original)


def another(key, value):
    if isinstance(value, bool):
        return not value
    if isinstance(value, int | float):
        return value + 1
    choices = {"device": "cpu", "precision": "float32", "placement": "apart", "strategy": "fsdp", "stop": ["z"]}
    return choices.get(key.rpartition(".")[2], f"{value}z" if isinstance(value, str) else 1)


ANSWERING = (
    *("seed", "retriever", "engine", "environment", "method.agent", "method.sieve", "evaluation.batch_questions"),
    *(f"planner.{key}" for key in ("model", "prompt", "chat", "parser", "max_new_tokens", "max_steps")),
    *(f"executor.{key}" for key in compose([])["executor"].keys() - {"sft", "check_steps", "composer_questions"}),
    *(f"runtime.{key}" for key in ("ray", "pool", "address", "device", "precision", "engines", "placement")),
    *("runtime.tensor_parallel", "runtime.wait_seconds"),
)
ASKING = (*ANSWERING, "support_model")
EVALUATING = (*ANSWERING, "name", "out", "data", "evaluation", "method", "runtime.restarts", "logging.tensorboard")
EVALUATING += ("logging.wandb",)


@pytest.mark.parametrize("command", ["ask", "eval", pytest.param("eval with no run", marks=pytest.mark.slow)])
def test_every_key_reaches_the_part_that_reads_it_or_is_refused(command, original, monkeypatch):
    """The config is taken where the parts are built from it."""
    run, built = original / "run", []
    for module in (trained, untrained):
        monkeypatch.setattr(module, "run_on_eval_data", lambda values, *_: built.append(values))

    def used(override):
        if command == "ask":
            return Answerer(run, [override], None, ExitStack())._config.model_dump()
        if command == "eval":
            trained.evaluate(run, [override])
        else:
            named = [f"planner.model={run}", f"data.eval={original / 'dev.jsonl'}", "runtime=inline"]
            untrained.evaluate(untrained.config([*named, override]))
        return built.pop()

    settings = dict(flatten(RunFolder(run).config() | {"evaluation": compose([])["evaluation"]}))
    if command == "eval with no run":  # Hydra composes anew for each key, so one stands for each group of prompts.
        settings = {k: v for k, v in settings.items() if k.count(".") < 2 or not within(k, EVALUATING) or "read" in k}
    accepted = set()
    for key, value in settings.items():
        new = another(key, value)
        try:
            found = dict(flatten(used(f"{key}={quote(new) if isinstance(new, str) else new}")))
        except InputError:
            continue
        assert within(key, ASKING if command == "ask" else EVALUATING), f"{key} is accepted, and nothing reads it"
        assert found[key] in (new, tuple(new) if isinstance(new, list) else new), key
        accepted.add(key)
    assert accepted >= {"seed", "planner.prompt", "executor.prompts.read", "executor.passages", "runtime.precision"}


@pytest.mark.parametrize(
    "override",
    ["+extra={_target_:apex.agents.PlanFirst}", "teacher=torch", "reward=apex", "data.chunk_words=50", "stages=[]"],
)
def test_groups_and_new_sections_are_refused_too(override, original):
    with pytest.raises(InputError):
        library.load(original / "run", override)
    assert apex("eval", f"run={original / 'run'}", override) == 2


def test_a_retrievers_setting_that_its_index_lacks_is_refused(original):
    with pytest.raises(InputError, match="was built with title_weight"):
        library.load(original / "run", "retriever.title_weight=9").ask("Who?")


def test_another_corpus_is_searched_and_indexed_once(project, monkeypatch):
    builds, build = [], BM25.build
    monkeypatch.setattr(BM25, "build", lambda *arguments: builds.append(1) or build(*arguments))

    def titles(*overrides, folder="run"):
        return {p.title for p in library.load(folder, *overrides).ask("Who directed Starborn?")[0].passages}

    assert "Starborn" in titles("data.corpus=corpus.jsonl") - titles()
    assert apex("eval", "run=run", "data.corpus=corpus.jsonl", "out=eval") == 0
    assert "Starborn" in titles(folder="eval") and "Starborn" in titles("data.corpus=eval") and len(builds) == 1

    write_lines(project / "corpus.jsonl", [{"title": "Remake", "text": "Ash directed Starborn again."}])
    assert titles("data.corpus=corpus.jsonl") == {"Remake"} and len(builds) == 2
    with pytest.raises(InputError, match="absent.jsonl"):
        library.load("run", "data.corpus=absent.jsonl")


def test_a_run_that_was_moved_with_its_data_is_evaluated_and_resumes(project, capsys):
    before = RunFolder(project / "run").manifest()["stages"]
    assert apex("eval", "run=run", "out=eval") == 0
    assert apex("train", *SMALL, "out=run") == 0 and RunFolder(project / "run").manifest()["stages"] == before
    (project / "data").mkdir()
    shutil.move("train.jsonl", "data/renamed.jsonl")
    assert apex("train", *SMALL, "data.train=data/renamed.jsonl", "rl.steps=2", "out=run") == 0
    run = RunFolder(project / "run")
    assert [line["step"] for line in run.read_metrics() if line["stage"] == "rl" and line["step"]] == [1, 2]
    assert run.manifest()["stages"]["warm_start"] == before["warm_start"]


def test_a_run_that_was_moved_with_changed_data_is_refused(project, capsys):
    (project / "train.jsonl").write_text("".join((project / "train.jsonl").read_text().splitlines(True)[::-1]))
    assert apex("train", *SMALL, "out=run") == 2 and "train.jsonl: has changed" in capsys.readouterr().err


def test_a_moved_project_notices_an_edited_plug_in(project, monkeypatch, capsys):
    command = ["train", *SMALL, "planner.parser={_target_:'own.py:steps'}", "out=own"]
    assert apex(*command) == 0
    monkeypatch.chdir(moved := project.rename(project.with_name("moved")))
    assert apex(*command) == 0
    (moved / "own.py").write_text("def steps(reply):\n    return ['Why?']\n")
    assert apex(*command) == 2 and "own.py: has changed" in capsys.readouterr().err


@pytest.mark.parametrize("models", ["run=run", "planner.model=run"])
def test_an_evaluation_answers_only_with_the_models_that_it_evaluated(models, project, tiny_folder, monkeypatch):
    quick = ["data.eval=dev.jsonl", "runtime=inline", "evaluation.plan_metrics.plan_f1=null"]
    assert apex("eval", models, *quick, "out=eval") == 0
    monkeypatch.chdir(moved := project.rename(project.with_name("moved")))
    assert library.load("eval").ask("Who?")[0].answer == "xxxx"
    shutil.rmtree(moved / "run/models/executor")
    shutil.copytree(tiny_folder("llama"), moved / "run/models/executor")
    with pytest.raises(InputError, match="is gone or has changed since"):
        library.load("eval").ask("Who?")


def test_a_users_hidden_files_in_out_stay(project):
    names = [".scratch/notes", ".lock", ".index.old/notes", ".corpus.partial/notes", ".config.yaml.partial"]
    for path in (project / "out" / name for name in names):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("mine")
    assert apex("train", *SMALL, "out=out") == 0 and results(project / "out")
    assert [(project / "out" / name).read_text() for name in names] == ["mine"] * len(names)


def test_auto_is_resolved_once_for_every_stage_and_kept_on_resume(project, monkeypatch, capsys):
    """The device stands in for a worker's GPU, which a driver with none would take for float32."""

    def dtype():
        return json.loads((project / "half/models/planner/config.json").read_text())["dtype"]

    command = ["train", *SMALL, "rl.validate_every=0", "runtime.device=cpu", "out=half"]
    with monkeypatch.context() as patch:
        patch.setattr(device, "has_bfloat16", lambda _: True)
        assert apex(*command) == 0
    assert "device: CPU, in bfloat16" in capsys.readouterr().err and dtype() == "bfloat16"
    assert list(project.glob("half/checkpoints/rl/step-*/*.distcp")), "the only float32 weights are gone"
    assert apex(*command, "rl.steps=2") == 0 and dtype() == "bfloat16"
    assert apex(*command, "rl.steps=3", "runtime.precision=float32") == 2
    assert apex("ask", "half", "Who?", "runtime.device=cpu") == 0
    assert "device: CPU, in float32" in capsys.readouterr().err


def test_on_a_cluster_a_worker_says_what_auto_stands_for(monkeypatch):
    """Only the driver has bfloat16 here. The cluster's GPU is Ray's number only, so its worker computes on a CPU."""
    monkeypatch.setattr(device, "has_bfloat16", lambda _: True)
    with loopback_cluster({"num_cpus": 1, "num_gpus": 1}) as nodes, ExitStack() as closing:
        runtime = validate(compose([f"runtime.address={nodes.address}"])).runtime
        found = device.find_device(runtime, Cluster(runtime, ResourceRequest(1, 0, 0, False, 1), closing))
    assert found == device.Device("the cluster's CPU", "float32")
