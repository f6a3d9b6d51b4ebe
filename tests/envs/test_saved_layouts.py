"""Questions as other tools save them: wrapped, by column, under other names, and in BEIR's folders."""

import json
import shutil

import pandas as pd
import pytest
from conftest import TESTS, apex, write_lines

from apex.core import InputError
from apex.core.evidence import EvidenceFinder
from envs.datasets import Files

CASES = TESTS / "data" / "cases"
BUILT, BORN = "Ida Foxley built the Tarn Bridge.", "Ida Foxley was born in Oakmere."
ROWS = [{"question": "Who?", "answer": "Ida"}, {"question": "Where?", "answer": "Oakmere"}]


def case(name, **options):
    return Files(**options).read(str(CASES / name))


def written(folder, content, name="file.json", **options):
    (folder / name).write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")
    return Files(**options).read(str(folder / name))


def rows(file):
    return [{"question": e.question, "answer": "|".join(e.answers)} for e in file.examples]


@pytest.mark.parametrize(
    ("name", "answers", "evidence"),
    [
        ("wrapper_with_note.json", [("Oakmere",)], []),
        ("columns.json", [("Ida Foxley",), ("Oakmere",)], []),
        ("answer_nested.jsonl", [("May 2 1901", "2 May 1901")], []),
        ("llamaindex.json", [("Ida Foxley",)], [BUILT]),
        ("ragas.csv", [("Oakmere",)], [BUILT, BORN]),
        ("hyphen_answer.json", [("Ida Foxley",)], []),
        ("verl_joined_answers.jsonl", [("Oakmere", "Oakmere Town", "Old Oakmere"), ("Ida Foxley",)], []),
    ],
)
def test_answers_and_evidence_are_found_where_other_tools_keep_them(name, answers, evidence):
    file = case(name)
    assert [example.answers for example in file.examples] == answers
    assert [p.text for p in file.examples[0].supports] == [p.text for p in file.passages] == evidence


def test_a_list_of_evidence_and_the_kinds_are_read():
    file = case("evidence_list.json")
    assert [e.kind for e in file.examples] == ["inference_query", "null_query"] and not file.warnings
    assert [[p.title for p in e.supports] for e in file.examples] == [["Bridge opens", "A new crossing"], []]
    assert file.examples[0].supports[1].text == "The crossing was built by Foxley Works."


def test_fields_that_are_not_read_are_named_as_the_file_spells_them():
    (warning,) = case("wrapper_with_note.json").warnings
    assert "not read: `Q1`, `A1`, `Q2`, `A2`, `category`. " in warning
    mapped = case("wrapper_with_note.json", fields={"question": "Question", "kind": "category"})
    assert mapped.examples[0].kind == "birthplace" and "`Q1`, `A1`, `Q2`, `A2`. " in mapped.warnings[0]


@pytest.mark.parametrize(
    "content",
    [
        {"title": "A quiz", "note": "x" * 5000, "tags": ["a"], "authors": [{"name": "Bo"}], "questions": ROWS},
        {"count": 2, "results": ROWS},
        {"question": ["Who?", "Where?"], "answers": [["Ida"], ["Oakmere"]], "version": 1, "tags": ["a"]},
        pd.DataFrame(ROWS).to_json(),
    ],
)
def test_rows_are_found_inside_a_files_one_object(tmp_path, content):
    assert rows(written(tmp_path, content)) == ROWS


def test_columns_may_be_mapped_and_a_lone_record_stays_one(tmp_path):
    columns = {"ask": ["Who?", "Where?"], "say": ["Ida", "Oakmere"]}
    assert rows(written(tmp_path, columns, fields={"question": "ask", "answer": "say"})) == ROWS
    assert rows(written(tmp_path, {"qa": ["Who?", "Ida"]}, fields={"question": "qa.0", "answer": "qa.1"})) == ROWS[:1]
    assert rows(written(tmp_path, ROWS[0] | {"data": ROWS})) == ROWS[:1]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"train": ROWS, "test": ROWS}, "`train` and `test` both hold rows"),
        ({"questions": ["Who?", "Where?"], "answers": ["Ida"]}, "`answers` has 1 values, and `questions` has 2"),
        ({"query": "Who?", "answer": [["Ida", "I. Foxley"], ["Bo"]]}, "`answer` has 2 parts that are all needed"),
        ({"query": "Who?", "answer": [["Ida", "I. Foxley"], "Bo"]}, "`answer` has 2 parts that are all needed"),
        ([ROWS[0], {"question": "Why?", "answer": None, "reference": "p. 3"}], "`answer` is missing"),
    ],
)
def test_what_could_be_misread_is_refused(tmp_path, content, message):
    with pytest.raises(InputError, match=f"file.json:1.*{message}"):
        written(tmp_path, content)


def test_the_items_of_a_list_are_not_split_again():
    assert case("plan_newline.jsonl").examples[0].plan.steps == ("Who wrote the book Red Tide?", "Where was #1 born?")
    assert case("plan_bar.jsonl").examples[0].plan.steps == ("Who wrote Red | Tide?",)


def test_questions_above_a_heading_are_kept_and_a_title_is_not(tmp_path):
    asked = [e.question for e in case("heading_in_the_middle.txt").examples]
    assert asked == ["Who wrote The Salt Road?", "Who wrote Red Tide?", "Who wrote Blue Hour?"]
    assert rows(written(tmp_path, "Who did what?\nWho?,Ida\nquestion,answer\nWhere?,Oakmere", "sorted.csv")) == ROWS
    listed = written(tmp_path, "My quiz\n## Questions:\n1. Who?\n\nQuestions\n2. 1. FC Velin plays where?", "list.txt")
    assert [e.question for e in listed.examples] == ["Who?", "1. FC Velin plays where?"]


def test_a_number_stays_unless_the_lines_are_a_numbered_list():
    assert case("one_numbered_line.txt").examples[0].question == "1. FC Velin plays in which city?"


@pytest.mark.parametrize("source", ["beir", "beir/*.jsonl", "beir/**/*", "beir/queries.jsonl", "beir/qrels/test.tsv"])
def test_a_beir_folder_gives_its_queries_their_evidence_and_its_corpus(source):
    for options in ({}, {"corpus": str(CASES / source)}):
        splits = Files(eval=str(CASES / source), **options).load()
        (example,) = splits.evals["eval"]
        assert (example.question, example.answers) == ("Who built the Tarn Bridge?", ())
        assert [passage.id for passage in splits.corpus] == ["901", "902"]
        assert EvidenceFinder(splits.corpus, [example], splits.pooled).locate(example).support_ids == ({"901"},)


def test_a_beir_split_has_its_own_queries_and_only_relevant_passages(tmp_path, capsys):
    folder = shutil.copytree(CASES / "beir", tmp_path / "set")
    queries = [{"_id": key, "text": f"Query {key}?", "metadata": {"answer": "mill"}} for key in "12"]
    write_lines(folder / "queries.jsonl", queries)
    (folder / "qrels" / "dev.tsv").write_text("query-id\tcorpus-id\tscore\n2\t901\t0\n2\t902\t2\n2\t7\t1\n")
    assert [e.id for e in Files().read(str(folder)).examples] == ["1"]
    (example,) = Files().read(str(folder / "qrels" / "dev.tsv")).examples
    assert (example.id, example.answers, [p.id for p in example.supports]) == ("2", ("mill",), ["902", "7"])
    assert apex("check", folder, "--corpus", folder, "--json") == 0
    assert [(f["questions"], f["passages"]) for f in json.loads(capsys.readouterr().out)["files"]] == [(1, 2), (0, 2)]
    write_lines(folder / "queries.jsonl", queries[1:])
    with pytest.raises(InputError, match="test.tsv: queries.jsonl has no query '1'"):
        Files().read(str(folder))
    write_lines(folder / "queries.jsonl", ROWS)
    assert rows(Files().read(str(folder / "queries.jsonl"))) == ROWS
