"""Letters that a tokenizer lacks."""

from dataclasses import replace

import pytest
from conftest import indexed

from apex.agents import SearchExecutor
from apex.core import Passage, Prompt, Segment, Task


def copied(codec, reply, prompt):
    """The text of the reply of a model that has learnt to write `reply`."""
    (turn,) = codec.turns([prompt], [reply])
    return codec.completion(turn, asked=prompt).text


@pytest.mark.parametrize(
    "name",
    ["Wisława Szymborska", "Łódź", "Đặng Thị Ngọc Thịnh", "Þórr", "Ирина", "林小雨", "Hawaiʻi", "8½", "Aliʻi Nui"],
)
def test_a_plan_keeps_the_spelling_of_a_name_in_its_question(flan, name):
    plan = f"Who is the father of {name}? | Where was #1 born?"
    assert copied(flan.model.codec, plan, f"Steps: Where was {name}'s father born?") == plan


def test_no_letter_is_dropped_from_a_target(flan):
    codec = flan.model.codec
    targets = codec.targets(["Þórr", "林小雨", "Ярцево"])
    assert [codec.decode(ids) for ids in targets] == ["Thórr", "LinXiaoYu", "Yaрtsево"]


@pytest.mark.parametrize(
    ("prompt", "reply"),
    [
        ("Is nō a dance?", "no"),
        ("Who wrote the Prelude in C♯?", "Who wrote the Prelude in C♯? | Who is #1?"),
        ("Wisława Nowak met Wislawa Smith.", "Wislawa Smith and Wisława Nowak"),
        ("Michał lives there.", "Michalski"),
        (Prompt("Who?").then(Segment("It was Wisława.", inserted=True)), "Wisława"),
    ],
)
def test_only_what_was_copied_is_respelled(flan, prompt, reply):
    assert copied(flan.model.codec, reply, prompt) == reply


def test_a_cut_text_keeps_its_spelling(flan):
    text = "Wisława  Szymborska of Łódź wrote poems."
    heads = [flan.clip([text], tokens)[0] for tokens in range(1, 30)]
    assert all(map(text.startswith, heads)) and {"Wisława  Szymborska of Łódź", text} <= set(heads)


def test_a_real_reader_answers_in_the_spelling_of_its_passage(flan, executor_settings, tmp_path):
    retriever = indexed([Passage("1", "Salt", "Salt is a book written by Wisława Nowak.")], tmp_path)
    executor = SearchExecutor(flan, replace(executor_settings, max_rounds=1))
    assert executor.search([Task("Who wrote Salt?", "Who wrote Salt?")], retriever)[0].answer == "Wisława Nowak"
