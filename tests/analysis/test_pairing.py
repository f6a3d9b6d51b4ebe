"""`apex score` finds each prediction, pairs it with the right question, and scores it by the rule that suits it."""

import json

import pytest
from conftest import TESTS, apex, write_lines

from apex.core import exact_match, token_f1
from envs.datasets import Files

CASES = TESTS / "data" / "cases"
GOLD = [{"question": "Who?", "answer": "Ida"}, {"question": "Where?", "answer": "Oakmere"}]


def scored(capsys, *arguments):
    code, shown = apex("score", *arguments, "--json"), capsys.readouterr()
    return [json.loads(shown.out)[key] for key in ("em", "f1")] if code == 0 else shown.err


@pytest.mark.parametrize(
    ("gold", "predictions", "options", "scores"),
    [
        ("verl_joined_answers.jsonl", "verl_joined_answers_predictions.jsonl", (), [1, 1]),
        ("reordered_gold.csv", "reordered_predictions.csv", (), [1, 1]),
        ("no_ids_gold.jsonl", "no_ids_predictions.jsonl", (), [0.5, 0.5]),
        ("flashrag_gold.jsonl", "flashrag_output.json", (), [1, 1]),
        ("flashrag_gold.jsonl", "flashrag_output.json", ("--column", "output.pred"), [1, 1]),
        ("flashrag_gold.jsonl", "flashrag_output.json", ("--column", "output.prompt"), [0, 0]),
        ("chinese_gold.jsonl", "chinese_predictions.jsonl", (), [0.5, 0.875]),
    ],
)
def test_other_tools_files_get_their_true_scores(capsys, gold, predictions, options, scores):
    assert scored(capsys, CASES / gold, CASES / predictions, *options) == scores


@pytest.mark.parametrize(
    ("ids", "rows", "expected"),
    [
        ("", [{"question": "where", "pred": "Oakmere"}], [0.5, 0.5]),
        ("", [{"id": i, "question": row["question"], "pred": row["answer"]} for i, row in enumerate(GOLD)], [1, 1]),
        ("ab", [{"question": "Where?", "pred": "Oakmere"}, {"question": "Who?", "pred": "Ida"}], [1, 1]),
        ("ab", [{"id": "a", "output": {"Pred": "Ida"}}, {"id": "b", "output": None}], [0.5, 0.5]),
        ("ab", [{"predictions": [{"id": "b", "pred": "Oakmere"}, {"id": "a", "pred": "Ida"}]}], [1, 1]),
        ("ab", [], [0, 0]),
        ("", [{"pred": "Ida"}], "has 1 predictions with no `id`, for 2 questions"),
        ("", [{"id": 0, "pred": "Ida"}, {"id": 1, "pred": "Oakmere"}], "p:1: the ids count from 0"),
        ("", [{"pred": "x", "answers": ["Oakmere"]}, {"pred": "y"}], "p:1: `answers` is another row's gold"),
        ("ab", [{"id": "a", "question": "Where?", "pred": "Oakmere"}], "p:1: the gold file has this question under"),
        ("ab", [{"id": "a", "output": {"text": "Ida"}}], "p:1: `output.answer` is missing"),
    ],
)
def test_a_prediction_meets_its_own_question_or_is_refused(tmp_path, capsys, ids, rows, expected):
    gold = [row | {"id": key} for row, key in zip(GOLD, ids, strict=True)] if ids else GOLD
    found = scored(capsys, write_lines(tmp_path / "gold", gold), write_lines(tmp_path / "p", rows))
    assert expected in found if isinstance(expected, str) else found == expected


@pytest.mark.parametrize(
    ("prediction", "answer", "em", "f1"),
    [
        ("１９０９年。", "1909 年", 1, 1),
        ("维生素", "维生素A", 0, 6 / 7),
        ("東京タワー", "「東京」", 0, 4 / 7),
        ("Война и мир", "«Война и мир»", 1, 1),
        ("दिल्ली।", "दिल्ली", 1, 1),
        ("The Beatles", "《Beatles》", 1, 1),
    ],
)
def test_the_multilingual_rule_knows_each_scripts_punctuation_and_tokens(prediction, answer, em, f1):
    assert exact_match(prediction, [answer], "multilingual") == em
    assert token_f1(prediction, [answer], "multilingual") == pytest.approx(f1)


def test_the_official_sets_and_a_named_rule_are_kept_in_any_script(tmp_path):
    row = {"question": "林小雨出生在哪里？", "answer": "青石镇"}
    english = {"question": "What is the name 林 in English?", "answer": "Lin"}
    rows = [row, row | {"paragraphs": []}, row | {"supporting_facts": []}, row | {"scoring": "musique"}, english]
    rules = [e.scoring for e in Files().read(str(write_lines(tmp_path / "rows", rows))).examples]
    assert rules == ["multilingual", "musique", "hotpotqa", "musique", "musique"]
