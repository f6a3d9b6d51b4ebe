"""Tables of questions and of predictions, as people type them."""

import csv
import json

import pytest
from conftest import TESTS, apex, write_lines

from apex.analysis.audit.scores import read_rewordings
from apex.core import Example, InputError
from envs.datasets import Files

CASES = TESTS / "data" / "cases"
PLAN = ("Who directed Harbour Lights?", "Where was #1 born?")


def case(name, **options):
    return Files(**options).read(str(CASES / name)).examples


def typed(folder, **cells):
    with (folder / "typed.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([["question", "answer", *cells], ["Q?", "A", *cells.values()]])
    return Files().read(str(folder / "typed.csv")).examples[0]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("comma_in_question.csv", "2: has 4 cells, and line 3 has 3"),
        ("short_row.csv", "2: has 3 cells, and line 3 has 4"),
        ("unclosed_quote.csv", "2: a quoted cell does not end"),
        ("polish_cp1250.csv", "2: is not UTF-8; .*data.encoding"),
    ],
)
def test_a_table_that_would_be_misread_is_refused(name, message):
    with pytest.raises(InputError, match=f"{name}:{message}"):
        case(name)


def test_check_counts_the_kinds_so_that_a_shifted_cell_shows(capsys):
    assert apex("check", CASES / "comma_in_answer.csv") == 0
    assert "200 (1), book (1)" in capsys.readouterr().out
    assert apex("check", CASES / "comma_in_answer.csv", "--json") == 0
    assert json.loads(capsys.readouterr().out)["files"][0]["kinds"] == {"200": 1, "book": 1}


def test_the_encoding_reaches_the_file_tools_and_leaves_json_alone(tmp_path, capsys):
    polish, corpus = CASES / "polish_cp1250.csv", tmp_path / "corpus.jsonl"
    corpus.write_text('{"id": "1", "title": "Łódź", "text": "A city.", "answer": "Łódź"}', encoding="utf-8")
    splits = Files(str(polish), corpus=str(corpus), encoding="cp1250").load()
    assert [*splits.train[0].answers, *(passage.title for passage in splits.corpus)] == ["Łódź", "Łódź"]
    assert apex("check", polish, "--encoding", "cp1250") == 0 and "Łódź" in capsys.readouterr().out
    (tmp_path / "p.csv").write_text("id,prediction\n1,Łódź", encoding="cp1250")
    for predictions in ((corpus, "--column", "answer"), (tmp_path / "p.csv",)):
        assert apex("score", polish, *predictions, "--encoding", "cp1250") == 0
        assert "EM 100" in capsys.readouterr().out
    (tmp_path / "c.csv").write_text("title,text\nŁódź,A city.", encoding="cp1250")
    index = ["index", tmp_path / "c.csv", f"out={tmp_path / 'index'}"]
    assert (apex(*index), apex(*index, "--encoding", "cp1250")) == (2, 0)
    assert [passage.title for passage in Files().read(str(tmp_path / "index")).passages] == ["Łódź"]


def test_rewordings_take_an_encoding_and_keep_to_the_limit(tmp_path):
    path, examples = tmp_path / "r.csv", [Example("1", "Q?", ("A",))]
    path.write_text("id,plan\n1,['Łódź?']", encoding="cp1250")
    assert read_rewordings(path, examples, "cp1250")["1"].steps == ("Łódź?",)
    with pytest.raises(InputError, match="r.csv:1: `plan` has a step of over 20,000"):
        read_rewordings(write_lines(path, [{"id": "1", "plan": ["x" * 20_001]}]), examples)


@pytest.mark.parametrize("name", ["questions_only.csv", "questions_only.txt"])
def test_questions_alone_are_an_eval_set(name):
    examples = Files(eval=str(CASES / name)).load().evals["eval"]
    assert [(e.id, e.question, e.answers) for e in examples] == [
        ("1", "Where was the director of Harbour Lights born?", ()),
        ("2", "Who directed Harbour Lights?", ()),
    ]


def test_typed_lists_and_formatted_numbers_read_as_they_look():
    (example,) = case("typed_plan.csv")
    assert (example.plan.steps, [step.answer for step in example.steps]) == (PLAN, ["Ida Foxley", "Ashford"])
    assert [e.answers for e in case("typed_aliases.csv")] == [("Lower Millbornia", "Millbornia", "LM")] * 3
    shown = [e.answers[0] for e in case("formatted_numbers.xlsx")]
    assert shown == ["1960", "3.10", "50%", "1,200,000", "yes", "$5.00", "33%", "1/2"]


@pytest.mark.parametrize(
    "form",
    ["1) {}\n2) {}", "(1) {}\n\n(2) {}", "Step 1: {}\nStep 2: {}", "- {}\n- {}", "• {}\n• {}", "1.{}\n2.{}"]
    + ["1. {} 2. {}", "{} | {}", "{}; {}", "#1: {}\n#2: {}"],
)
def test_a_plan_and_its_answers_may_be_numbered_or_parted_in_any_usual_way(tmp_path, form):
    example = typed(tmp_path, plan=form.format(*PLAN), step_answers=form.format("Ida Foxley", "Ashford, Kent"))
    assert (example.plan.steps, [step.answer for step in example.steps]) == (PLAN, ["Ida Foxley", "Ashford, Kent"])


def test_what_only_looks_like_a_list_stays_whole(tmp_path):
    plan = ["1. FC Köln beat whom?", "1.5 times #1 is what?"]
    example = typed(tmp_path, plan="\n".join(plan), step_answers="1.5\n2.25", aliases='["a; b", "Paris, Texas"]')
    assert (list(example.plan.steps), [step.answer for step in example.steps]) == (plan, ["1.5", "2.25"])
    assert example.answers == ("A", "a; b", "Paris, Texas")
    titles = typed(tmp_path, supporting_titles="Steins;Gate; Paris, Texas").supports
    assert [passage.title for passage in titles] == ["Steins;Gate", "Paris, Texas"]


def scored(capsys, predictions, *options):
    code, shown = apex("score", CASES / "gold.csv", predictions, "--json", *options), capsys.readouterr()
    return json.loads(shown.out)["em"] if code == 0 else shown.err


def test_the_prediction_is_scored_and_not_the_gold_beside_it(capsys):
    assert scored(capsys, CASES / "predictions_beside_gold.csv") == 0
    assert scored(capsys, CASES / "predictions_beside_gold.csv", "--column", "Answer") == 1
    assert apex("submission", CASES / "gold.csv", CASES / "predictions_beside_gold.csv", "--format", "hotpotqa") == 0
    assert json.loads(capsys.readouterr().out)["answer"] == {"1": "Dickens"}


@pytest.mark.parametrize(
    ("fields", "em"),
    [
        ({"answer": "Austen", "Predicted Answer": "Dickens"}, 0),
        ({"answer": ["Austen"], "pred": "Dickens", "output": "Austen"}, 0),
        ({"answer": "Austen", "prediction": None}, 0),
        ({"answer": "Austen", "output": "Dickens"}, 0),
        ({"answer": "Dickens", "output": "Austen"}, 0),
        ({"answer": "Dickens", "gold": ["Austen"]}, 0),
        ({"answer": "Austen", "gold": ["Austen"], "question": "Q?", "invalid_plan": "?"}, 1),
        ({"response": "Austen"}, 1),
    ],
)
def test_the_predictions_field_is_known_by_its_name(tmp_path, capsys, fields, em):
    assert scored(capsys, write_lines(tmp_path / "p", [{"question_id": "1"} | fields])) == em


@pytest.mark.parametrize(
    "fields",
    [
        {"pred": "Dickens", "prediction": "Austen"},
        {"answer": "Austen", "output": "I think Austen."},
        {"question": "Who wrote Emma?", "answer": "Austen", "my_model": "Dickens"},
    ],
)
def test_where_two_fields_may_be_the_prediction_the_user_is_asked(tmp_path, capsys, fields):
    path, last = write_lines(tmp_path / "p", [{"id": "1"} | fields]), list(fields)[-1]
    assert f"may be the prediction; say which, as --column {last}" in scored(capsys, path)
    assert scored(capsys, path, "--column", last) == (fields[last] == "Austen")


def test_gold_scored_against_itself_is_warned_of(capsys, caplog):
    assert apex("score", CASES / "gold.csv", CASES / "gold.csv") == 0
    assert "every `answer` is the gold answer" in capsys.readouterr().err + caplog.text


@pytest.mark.parametrize("other", [{"generated_text": "Dickens"}, {"result": {"prediction": "Dickens"}}])
def test_gold_beside_a_field_of_an_unknown_name_is_not_scored(other, tmp_path, capsys):
    (path := tmp_path / "predictions.jsonl").write_text(json.dumps({"id": "1", "answer": "Austen"} | other))
    (gold := tmp_path / "gold.csv").write_text("id,question,answer\n1,Who wrote Emma?,Austen\n")
    assert apex("score", gold, path) == 2 and "--column" in capsys.readouterr().err


@pytest.mark.parametrize(
    "asked", [["Name the capital of Peru.", "is oslo in norway"], ["林小雨出生在哪里", "谁写了红楼梦"]]
)
def test_a_text_file_holds_questions_of_any_form(asked, tmp_path):
    (path := tmp_path / "asked.txt").write_text("\n".join(asked), encoding="utf-8")
    assert [example.question for example in Files().read(str(path)).examples] == asked
