"""Made-up rows in the layouts of published data sets, and rows that only look like them."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conftest import TESTS, write_lines

from apex.core import InputError
from envs.datasets import Files

CASES = TESTS / "data" / "cases"
FILM = ("Harbour Lights", "Harbour Lights is a 1961 film. Ida Foxley directed it.")
IDA = ("Ida Foxley", "Ida Foxley was born in Ashford.")
PLAN = ("Who directed Harbour Lights?", "Where was #1 born?")
QA = {"question": "Q?", "answer": "A"}


def case(name):
    return Files().read(str(CASES / name))


def row_of(name):
    found = json.loads((CASES / name).read_text())
    return found[0] if isinstance(found, list) else found


def loaded(folder, *rows, **options):
    return Files(**options).read(str(write_lines(folder / "rows", rows)))


def pages(passages):
    return [(passage.title, passage.text) for passage in passages]


def steps(example):
    return [(step.answer, *(passage.title for passage in step.evidence)) for step in example.steps]


@pytest.mark.parametrize(
    ("name", "layout"),
    [
        ("globalrag.jsonl", "globalrag"),
        ("globalrag_graph_object.jsonl", "globalrag"),
        ("musique_text_key.jsonl", "musique"),
    ],
)
def test_two_steps_come_with_their_answers_and_passages(name, layout):
    found = case(name)
    (example,) = found.examples
    assert (found.layout, example.answers, example.plan.steps) == (layout, ("Ashford",), PLAN)
    assert steps(example) == [("Ida Foxley", FILM[0]), ("Ashford", IDA[0])]
    assert pages(found.passages) == pages(example.supports) == [FILM, IDA]


def test_morehopqas_steps_give_no_earlier_answer_away():
    found = case("morehopqa.json")
    (example,) = found.examples
    assert (found.layout, example.plan.steps) == ("morehopqa", (*PLAN, "How many letters has #2?"))
    assert steps(example) == [("Ida Foxley", FILM[0]), ("Ashford", IDA[0]), ("7",)]
    assert (pages(example.supports), pages(found.passages)) == ([FILM, IDA], [IDA, FILM])


def test_a_morehopqa_step_gives_way_to_its_details(tmp_path):
    row = row_of("morehopqa.json")
    row["question_decomposition"][2]["details"] = [
        {"sub_id": "3_1", "question": "How is Ashford spelled?", "answer": "A-s-h", "paragraph_support_title": ""},
        {"sub_id": "3_2", "question": "How long is A-s-h?", "answer": "7", "paragraph_support_title": ""},
    ]
    assert loaded(tmp_path, row).examples[0].plan.steps == (*PLAN, "How is #2 spelled?", "How long is #3?")


def test_each_squad_question_has_its_passage_as_evidence():
    own, hub = case("squad.json"), case("squad_hub.jsonl")
    assert [(e.id, *e.answers) for e in own.examples] == [("s1", "Ashford"), ("s2", "1990")]
    assert [pages(e.supports) for e in own.examples] == [[(IDA[0], f"{IDA[1]} She died in 1990.")]] * 2
    assert (own.layout, hub.layout, len(own.passages)) == ("squad", "squad", 1)
    assert [(e.answers, pages(e.supports)) for e in hub.examples] == [(("Ashford",), [IDA])]


def test_squad_2s_impossible_questions_are_left_out(tmp_path):
    whole, row = row_of("squad.json"), row_of("squad_hub.jsonl")
    whole["data"][0]["paragraphs"][0]["qas"][1] |= {"is_impossible": True, "answers": []}
    for rows in ([whole], [row, row | {"id": "s2", "answers": {"text": [], "answer_start": []}}]):
        found = loaded(tmp_path, *rows)
        assert [e.id for e in found.examples] == ["s1"] and "1 questions are marked unanswerable" in found.warnings[0]
    whole["data"][0]["paragraphs"][0]["qas"][0]["question"] = ""
    with pytest.raises(InputError, match=r"rows:1 \(record 1\) at paragraphs\[0\].qas\[0\]: `question` is empty"):
        loaded(tmp_path, whole)


def test_triviaqa_gives_its_aliases_in_its_own_files_and_the_hubs(tmp_path):
    found = case("triviaqa.json")
    assert (found.layout, [(e.id, *e.answers) for e in found.examples]) == (
        "triviaqa",
        [("t1", "Ashford", "Ashford Town")],
    )
    answer = {"value": "Ashford", "aliases": ["Ashford Town"], "normalized_aliases": ["ashford town"]}
    row = {"question": found.examples[0].question, "question_id": "t1", "answer": answer}
    pq.write_table(pa.Table.from_pylist([row, row]), tmp_path / "hub")
    hub = Files().read(str(tmp_path / "hub"))
    assert hub.examples == found.examples and "1 rows repeat" in hub.warnings[0]


def test_kilt_gives_every_answer_and_one_outputs_pages(tmp_path):
    found, row = case("kilt.jsonl"), row_of("kilt.jsonl")
    (example,) = found.examples
    assert (found.layout, example.answers) == ("kilt", ("Ashford", "Ashford Town"))
    assert pages(example.supports) == [(FILM[0], ""), (IDA[0], "")]
    unanswered = {"provenance": [{"title": "Elm"}]}
    rows = row | {"output": [*row["output"], unanswered]}, row | {"id": "k2", "output": [unanswered]}
    assert loaded(tmp_path, *rows).examples == (example,)


def test_fanoutqas_later_steps_refer_to_the_list_that_they_fan_out_over():
    found = case("fanoutqa.json")
    (example,) = found.examples
    assert (found.layout, example.answers) == ("fanoutqa", ("Ida Foxley: Ashford, Tom Reed: Millborn",))
    assert example.plan.steps == (PLAN[0], "Where was the first of #1 born?", "Where was the second of #1 born?")
    assert example.plan.parents == ((), (0,), (0,))
    assert steps(example) == [("Ida Foxley, Tom Reed", FILM[0]), ("Ashford", IDA[0]), ("Millborn", "Tom Reed")]


def test_a_fanoutqa_step_comes_after_its_own_decomposition(tmp_path):
    row = row_of("fanoutqa.json")
    first, *each = row["decomposition"]
    inner = [step | {"depends_on": []} for step in each]
    outer = {"id": "o", "question": "Are they locals?", "answer": False, "depends_on": ["d1"], "evidence": None}
    (example,) = loaded(tmp_path, row | {"decomposition": [first, outer | {"decomposition": inner}]}).examples
    assert example.plan.steps[2:] == ("Where was the second of #1 born?", "Given #1 and #2 and #3: Are they locals?")
    assert steps(example)[3] == ("no",)


def test_breaks_plans_are_trained_on_without_answers(tmp_path):
    (example,) = Files(train=str(CASES / "break.csv")).load().train
    assert (example.id, example.answers, case("break.csv").layout) == ("b1", (), "break")
    assert example.plan.steps == ("director of Harbour Lights", "where #1 was born")
    row = {"question_text": "Q?", "decomposition": "return the  men 's team ;return #1 in  Ohio ,  Utah"}
    assert loaded(tmp_path, row).examples[0].plan.steps == ("the men's team", "#1 in Ohio, Utah")


@pytest.mark.parametrize(
    ("layout", "row"),
    [
        ("triviaqa", {"QuestionId": "x", "Question": "Q?", "QuestionSource": "quiz", "EntityPages": []}),
        ("triviaqa", {"question_id": "x", "question": "Q?", "answer": {"value": "<unk>", "aliases": []}}),
        ("kilt", {"id": "x", "input": "Q?"}),
        ("fanoutqa", {"id": "x", "question": "Q?", "necessary_evidence": [{"pageid": 1, "title": "Elm"}]}),
        ("flashrag", {"id": "x", "question": "Q?", "golden_answers": []}),
        ("table", {"question_id": "x", "question_text": "Q?"}),
    ],
)
def test_a_test_file_gives_questions_with_no_answers(tmp_path, layout, row):
    found = loaded(tmp_path, row)
    assert (found.layout, [(e.id, e.question, e.answers) for e in found.examples]) == (layout, [("x", "Q?", ())])
    assert "it has no answers" in found.warnings[0]


@pytest.mark.parametrize(
    ("extra", "plan", "passages"),
    [
        ({"question_decomposition": list(PLAN)}, PLAN, []),
        ({"qid": "x", "decomposition": list(PLAN), "step_answers": ["B", "A"]}, PLAN, []),
        ({"context": [{"title": IDA[0], "text": IDA[1]}]}, None, [IDA]),
        ({"context": {"title": IDA[0], "text": IDA[1]}}, None, [IDA]),
        ({"paragraphs": [{"title": IDA[0], "contents": IDA[1]}]}, None, [IDA]),
        ({"paragraphs": [IDA[1]]}, None, [("", IDA[1])]),
        ({"_id": "x", "passage": IDA[1], "title": IDA[0]}, None, [IDA]),
        ({"evidences": ["See the film."]}, None, []),
        ({"supporting_facts": "See the film."}, None, []),
        ({"reward_model": "judge-7b"}, None, []),
        ({"metadata": {"plan": {"tier": "free"}}}, None, []),
    ],
)
def test_a_field_with_another_layouts_name_does_not_make_that_layout(tmp_path, extra, plan, passages):
    found = loaded(tmp_path, QA | extra)
    (example,) = found.examples
    assert (found.layout, example.scoring, example.answers) == ("table", "musique", ("A",))
    assert (example.plan and example.plan.steps, pages(found.passages)) == (plan, passages)


def test_a_mapping_reads_a_test_file_and_needs_no_path_for_a_usual_answer(tmp_path):
    fields = {"question": "ask.text", "answer": "labels.value"}
    assert loaded(tmp_path, {"ask": {"text": "Q?"}}, fields=fields).examples[0].answers == ()
    assert loaded(tmp_path, {"frage": "Q?", "answer": "A"}, fields={"question": "frage"}).examples[0].answers == ("A",)


@pytest.mark.parametrize(
    ("key", "what", "limit"),
    [
        ("question", "the question", 20_000),
        ("aliases", "an answer", 100_000),
        ("plan", "a step of", 20_000),
        ("step_answers", "a step's answer", 20_000),
    ],
)
def test_a_text_past_the_limit_is_refused_by_its_line(tmp_path, key, what, limit):
    row = QA | {"plan": "Q?"}
    assert len(loaded(tmp_path, row, row | {key: "x" * limit}).examples) == 2
    with pytest.raises(InputError, match=f"rows:2: {what}.* has {limit + 1:,} characters, and the limit is {limit:,}"):
        loaded(tmp_path, row, row | {key: "x" * (limit + 1)})


def test_a_folder_or_a_glob_is_one_data_set():
    folder, glob = case("one_per_file"), case("one_per_file/*.json")
    assert [e.id for e in folder.examples] == ["2hop__1_2", "2hop__1_3"]
    assert (glob.examples, glob.sha256) == (folder.examples, folder.sha256)
    assert "1 questions are marked unanswerable" in folder.warnings[0] and "2.json:2" in folder.warnings[0]
    splits = Files(folder.path, [glob.path, str(CASES / "squad_*.jsonl")], val=glob.path).load()
    assert splits.train == splits.val == splits.evals["one_per_file"] == folder.examples
    assert list(splits.evals) == ["one_per_file", "squad"]


def test_a_folders_files_are_numbered_and_hashed_together(tmp_path):
    for name in ("part10.csv", "part2.csv", ".hidden.csv", "README.md", "~$open.xlsx"):
        (tmp_path / name).write_text(f"question,answer\n{name}?,A\n")
    found = Files().read(str(tmp_path))
    assert [(e.id, e.question) for e in found.examples] == [("1", "part2.csv?"), ("2", "part10.csv?")]
    (tmp_path / "part2.csv").write_text("question,answer\nOther?,A\n")
    assert Files().read(str(tmp_path)).sha256 != found.sha256
    (tmp_path / "part3.csv").write_text("id,question,answer\n1,Again?,A\n")
    with pytest.raises(InputError, match="part3.csv:2: the id '1' is also at .*part2.csv:2"):
        Files(str(tmp_path)).load()
    with pytest.raises(InputError, match="no file matches"):
        Files(str(tmp_path / "*.json")).load()
