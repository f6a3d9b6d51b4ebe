"""New data through the command line, beginning with the manual's walk-through."""

import csv
import json
import re
import shlex
from collections import defaultdict
from contextlib import chdir
from dataclasses import replace
from pathlib import Path

import pytest
from conftest import (
    ROOT,
    TESTS,
    apex,
    continuing,
    hotpot_row,
    indexed,
    musique_row,
    read_lines,
    results,
    serving,
    write_lines,
)

from apex.agents import Planner, PlannerSettings, SearchExecutor, execute
from apex.core import Example, Passage
from apex.core.evidence import source_of
from apex.models import LanguageModel, TorchEngine
from apex.runs.data import prepare
from apex.runs.folder import RunFolder
from apex.training.labelling import label
from envs import InlinePool, SearchEnvironment
from envs.datasets import Files
from envs.datasets import musique_row as as_row

PAGE = (ROOT / "docs" / "new-data.md").read_text()
SHORT = ["rl.steps=2", "rl.validate_every=0", "executor.check_steps=0", "evaluation.blame=false"]


def own_row(example):
    hops = zip(example.plan.steps, example.steps, strict=True)
    return {
        "meta": {"uid": example.id},
        "query": {"text": example.question},
        "labels": [{"value": answer} for answer in example.answers],
        "hops": [{"ask": t, "result": s.answer, "page": s.evidence[0].title if s.evidence else None} for t, s in hops],
    }


@pytest.fixture(scope="module")
def home(world, recipe, tmp_path_factory):
    """The page's files and commands, with tiny models."""
    with chdir(home := tmp_path_factory.mktemp("new")):
        name, text = re.search(r"```yaml\n# (\S+)\n(.*?)```", PAGE, re.DOTALL).groups()
        Path(name).parent.mkdir(parents=True)
        Path(name).write_text(text)
        write_lines(Path("train.jsonl"), map(own_row, world.train))
        write_lines(Path("dev.jsonl"), map(own_row, world.val))
        with open("more.csv", "w") as file:
            csv.writer(file).writerows([("Question", "Answer"), *((e.question, *e.answers) for e in world.train[:12])])
        pages = defaultdict(list)
        for passage in world.corpus:
            pages[passage.title].append(passage.text)
        Path("pages").mkdir()
        for number, (title, texts) in enumerate(pages.items()):
            Path(f"pages/{number}.md").write_text("\n\n".join([f"# {title}", *texts]))
        for line in "".join(re.findall(r"```sh\n(.*?)```", PAGE, re.DOTALL)).splitlines():
            command, *rest = shlex.split(line)[1:]
            tiny = [
                *(key for key in recipe if "experiment" not in key),
                *SHORT,
                "runtime=inline",
                "planner.sft.epochs=2",
            ]
            assert apex(command, *(tiny if command == "train" else ()), *rest) == 0, line
    return home


def test_the_walk_through_trains_on_a_mapped_layout_and_on_answers_alone(home):
    assert list(results(home / "runs/mine")["sets"]["eval"]["rows"])[-1] == "gold_plan"
    manifest = RunFolder(home / "runs/mine").manifest()
    assert manifest["data"]["train"]["with_evidence"] == manifest["data"]["train"]["questions"] > 40
    assert manifest["stages"]["executor"]["summary"]["steps"] > 0
    assert (home / "runs/mine/index/terms.npy").samefile(home / "indexes/pages/index/terms.npy")
    assert {"reward/answer", "reward/thrift"} <= set(RunFolder(home / "runs/answers").read_metrics()[-1])
    assert len(Files().read(str(home / "runs/labels/labelled.jsonl")).examples) == 12


def test_the_pages_own_row_reads_and_eval_keeps_the_mapping_and_the_index(home, tmp_path):
    (tmp_path / "one.json").write_text(re.search(r"```json\n(.*?)```", PAGE, re.DOTALL)[1])
    assert (
        apex("eval", f"run={home / 'runs/mine'}", f"data.eval={tmp_path / 'one.json'}", f"out={tmp_path / 'out'}") == 0
    )
    (line,) = read_lines(tmp_path / "out/predictions/eval/planner.jsonl")
    assert (line["id"], line["gold"], len(line["gold_plan"])) == ("q17", ["Oslo", "Christiania"], 2)
    assert (tmp_path / "out/index/terms.npy").samefile(home / "indexes/pages/index/terms.npy")


def test_an_index_is_not_used_for_another_retriever_or_written_over(home, capsys):
    with chdir(home):
        for command, message in (
            ("train data=mine data.corpus=indexes/pages retriever.k1=2 out=runs/no", "was built with k1=1.2"),
            ("index pages out=indexes/pages retriever.b=0.5", "retriever.b was 0.75"),
            ("index pages out=indexes/pages data.chunk_words=5", "an index of another corpus"),
            ("index pages out=indexes/pages data.corpus_fields.text=a", "an index of another corpus"),
            ("check data=mine data.corpus=indexes/pages data.pool=true", "cannot add to an index"),
            ("check dev.jsonl --corpus more.csv data=mine", "holds questions"),
            ("index pages out=runs/mine", "files that are not an index"),
            ("index pages out=x seed=1", "seed has no effect"),
            ("serve pages", "holds no finished index"),
            ("label train.jsonl run=runs/mine", "has a plan already"),
            ("label more.csv run=runs/mine label.samples=-1", "label.samples is -1"),
        ):
            assert apex(*command.split()) == 2 and message in capsys.readouterr().err, command
        assert apex("index", "pages", "out=indexes/pages") == 0 and not Path("runs/no").exists()


def test_check_reports_overlap_duplicates_and_missing_passages(world, tmp_path, capsys):
    first, second = world.val[:2]
    a = write_lines(
        tmp_path / "a=1.jsonl", [musique_row(first), musique_row(first) | {"id": "twin"}, musique_row(second)]
    )
    b = write_lines(tmp_path / "b.jsonl", [hotpot_row(second)])
    corpus = write_lines(tmp_path / "corpus.jsonl", map(vars, first.supports))
    assert apex("check", a, b, "--corpus", corpus, "--json") == 0
    ours, theirs, passages = json.loads(capsys.readouterr().out)["files"]
    assert (ours["layout"], ours["questions"], ours["with_plan"], sum(ours["hops"].values())) == ("musique", 3, 3, 3)
    assert (ours["reward_terms"]["plan_quality"], ours["reward_terms"]["subgoal"]) == (3, 2)
    assert ours["missing_passages"] == len(second.supports) and "duplicate questions: 1" in ours["warnings"][0]
    assert theirs["reward_terms"]["plan_quality"] == 0 and f"1 of 1 questions overlap {a}" in theirs["warnings"][-1]
    assert (passages["layout"], passages["questions"], passages["passages"]) == ("corpus", 0, len(first.supports))
    said = " ".join(prepare(Files(str(a), str(b), corpus=str(corpus)).load(), 0, 0, 0).warnings)
    assert all(words in said for words in ("duplicate questions: 1", "gold passages are missing"))


def test_a_run_searches_a_server_and_stops_when_it_cannot(run, recipe, world, tmp_path, capsys):
    table = write_lines(tmp_path / "qa.jsonl", ({"question": e.question, "answer": e.answers[0]} for e in world.val))
    command = ["train", *recipe, *continuing(run), *SHORT, "data=files", f"data.train={table}", f"data.eval={table}"]
    with serving(indexed(world.corpus, tmp_path)) as url:
        command += ["reward=no_gold_plans", "retriever=http", f"retriever.url={url}", "retriever.retries=0"]
        assert apex(*command, f"out={tmp_path / 'out'}") == 0
    found = read_lines(tmp_path / "out/predictions/eval/single_shot.jsonl")[0]["steps"][0]["rounds"][0]["passages"]
    assert found and all(passage in map(vars, world.corpus) for passage in found)
    assert apex(*command, f"out={tmp_path / 'out'}") == 0
    assert apex(*command, f"out={tmp_path / 'down'}") == 2 and "see that it is up" in capsys.readouterr().err
    assert not (tmp_path / "down").exists()


def test_a_test_file_gets_predictions_and_no_scores(run, world, tmp_path, capsys):
    rows = [{key: hotpot_row(e)[key] for key in ("_id", "question", "context")} for e in world.val]
    test, out = write_lines(tmp_path / "test.json", rows), tmp_path / "out"
    assert apex("eval", f"run={run}", f"data.eval={test}", "method=single_shot", f"out={out}") == 0
    assert "f1" not in results(out)["sets"]["eval"]["rows"]["single_shot"]
    predictions = out / "predictions/eval/single_shot.jsonl"
    assert apex("score", test, predictions) == 2
    capsys.readouterr()
    assert apex("submission", test, predictions) == 0
    found = json.loads(capsys.readouterr().out)
    assert found["answer"] == {line["id"]: line["answer"] for line in read_lines(predictions)}
    assert list(found) == ["answer", "sp"] and all(found["sp"].values())


def test_a_planner_trains_on_plans_with_no_answers_and_answers_a_list_of_questions(run, recipe, tmp_path):
    cases, out = TESTS / "data" / "cases", tmp_path / "out"
    files = [f"data.train={cases / 'break.csv'}", f"data.eval={cases / 'questions_only.txt'}"]
    files.append(f"data.corpus={write_lines(tmp_path / 'corpus', [{'title': 'Harbour Lights', 'text': 'A film.'}])}")
    assert apex("train", *recipe, *continuing(run), *SHORT, "data=files", *files, f"out={out}") == 0
    assert [line["id"] for line in read_lines(out / "predictions/eval/planner.jsonl")] == ["1", "2"]
    assert "f1" not in results(out)["sets"]["eval"]["rows"]["planner"]


def test_the_three_submission_formats(tmp_path, capsys):
    film, tree = {"title": "Ash", "text": "A film. It is by Ida Fox."}, {"title": "Elm", "text": "A tree."}
    step = {"question": "Who directed Ash?", "answer": "Ida Fox", "rounds": [{"query": "", "passages": [tree, film]}]}
    predictions = write_lines(tmp_path / "p.jsonl", [{"id": "a", "answer": "Ida Fox", "steps": [step]}])
    paragraphs = [{"idx": i, "title": p["title"], "paragraph_text": p["text"]} for i, p in enumerate((tree, film))]

    def submitted(labels):
        gold = write_lines(tmp_path / "gold", [{"id": key, "question": f"{key}?"} | labels for key in "ba"])
        assert apex("submission", gold, predictions) == 0
        return [json.loads(line) for line in capsys.readouterr().out.splitlines()]

    assert submitted({"paragraphs": paragraphs}) == [
        {"id": "b", "predicted_answer": "", "predicted_support_idxs": [], "predicted_answerable": True},
        {"id": "a", "predicted_answer": "Ida Fox", "predicted_support_idxs": [1], "predicted_answerable": True},
    ]
    context = {"context": [["Ash", ["A film.", " It is by Ida Fox."]]]}
    hotpot = {"answer": {"b": "", "a": "Ida Fox"}, "sp": {"b": [], "a": [["Ash", 1]]}}
    assert submitted(context) == [hotpot]
    assert submitted(context | {"evidences": []}) == [
        hotpot | {"evidence": {"b": [], "a": [["Ash", "director", "Ida Fox"]]}}
    ]
    assert apex("submission", tmp_path / "gold", predictions, "--out", predictions) == 2


def test_only_a_plan_that_reaches_the_answer_by_the_evidence_is_kept(run, world, executor_settings, tmp_path):
    """The planner is tiny, so a question's gold answer is made whatever its plan leads to."""
    reader = TorchEngine(LanguageModel.load("google/flan-t5-small", "cpu", frozen=True))
    executor, retriever = SearchExecutor(reader, executor_settings), indexed(world.corpus, tmp_path)
    environment = SearchEnvironment(InlinePool(lambda: executor, lambda: retriever))
    model = LanguageModel.load(str(run / "models/planner"), "cpu", frozen=True)
    planner = Planner(TorchEngine(model), PlannerSettings("Steps: {question}", 40))
    episodes = execute(environment, planner.plan([example.question for example in world.train[:30]]))
    episode = next(e for e in episodes if e.plan and e.answer and all(s.answer and source_of(s) for s in e.steps))
    source = source_of(episode.steps[0])
    right = Example("1", episode.question, (episode.answer,), supports=(source,), support_ids=(frozenset({source.id}),))
    elsewhere = replace(right, supports=(Passage("?", "Elm", "A tree."),), support_ids=(frozenset("?"),))
    others = [replace(right, answers=("Nowhere",)), elsewhere, world.train[0]]
    others.append(replace(right, support_ids=(frozenset(),), has_evidence=False))
    bare = replace(right, supports=(), support_ids=(), has_evidence=False)  # Answers alone, over a pooled corpus.
    kept, also, *rest = label([right, bare, *others], planner, environment, 1, 0.5, 0, compose=True)
    assert also.model_labelled
    assert rest == others and (kept.plan, kept.model_labelled) == (episode.plan, True)
    assert [(s.answer, *s.evidence) for s in kept.steps] == [(s.answer, source_of(s)) for s in episode.steps]
    assert Files().read(str(write_lines(tmp_path / "out", [as_row(kept)]))).examples[0].model_labelled
