"""Plans as chat models write them."""

import pytest
from conftest import TESTS, read_lines
from hypothesis import given
from hypothesis import strategies as st

import apex
from apex.agents.plan_format import PlanFormat
from apex.core import InputError, Plan

WHO, WHERE = TWO = ["Who directed Solaris?", "Where was #1 born?"]
CASES = [(case["reply"], case["plan"]) for case in read_lines(TESTS / "data/cases/chat_plans.jsonl")]
MORE = [
    (f"1) {WHO}\r\n2) {WHERE}", TWO),
    (f"Q1: {WHO}\nQ2: {WHERE}", TWO),
    (f"### Step 1\n{WHO}\n\n### Step 2\n{WHERE}", TWO),
    (f"1. **Find the director**\n   - {WHO}\n2. **Find the place**\n   - {WHERE}", TWO),
    (f"1. {WHO}\n   - It is a film.\n2. {WHERE}\n\nShall I answer them?", TWO),
    (f"1. {WHO}\n2. {WHERE}\n\nAgain:\n1. {WHO}", TWO),
    (f"Sure.\n\n{WHO}\n{WHERE}\n\nGood luck!", TWO),
    (f'```json\n{{"steps": [{{"id": 1, "question": "{WHO}"}}, {{"id": 2, "question": "{WHERE}"}}]}}\n```', TWO),
    (f'The plan:\n["1. {WHO}", "2. {WHERE}"]', TWO),
    (f"The template opened this thought.\n1. Why?\n</think>\n{WHO}\n{WHERE}", TWO),
    (f"1. FC Köln is coached by whom?\n{WHERE}", ["1. FC Köln is coached by whom?", WHERE]),
    (f"{WHO}\n#1 was born where?", [WHO, "#1 was born where?"]),
    (f"Step 1: {WHO}\nStep 2: Where was [the answer to step 1] born?", TWO),
    ("1. Find the director.\n2. Find the home of #1.\nIs that clear?", ["Find the director.", "Find the home of #1."]),
    (f"1. {WHO}\n2. {WHERE}\n```\nTarkovsky\n```", TWO),
    (f"{WHO}\n{WHERE}\nWould you like me to answer them?", TWO),
    ("who directed solaris", ["who directed solaris"]),
    ("Andrei Tarkovsky", None),
    ("I cannot help with that.", None),
    (f"1. {WHO}\n3. {WHERE}", None),
    (f'["{WHO}", "Where', None),
    ("1.\n2.", None),
    ("[]", None),
    ("", None),
]


@pytest.mark.parametrize(("reply", "steps"), CASES + MORE)
def test_a_reply_gives_its_plan(reply, steps):
    assert apex.parse_plan(reply) == (steps and Plan(steps))


@given(
    st.lists(st.sampled_from(["1.", "#1", "#2:", "- ", "Who", "?", "\n", " ", "```", "[", '"', "]", "<think>", ":"]))
)
def test_any_reply_is_a_valid_plan_or_none(pieces):
    plan = apex.parse_plan("".join(pieces))
    assert plan is None or (all(plan) and not plan.loose_references)


def test_a_number_that_the_question_quotes_is_text():
    assert apex.parse_plan("Who sang #9 Dream?") is None
    assert list(apex.parse_plan("Who sang #9 Dream?", "Who is the singer of #9 Dream?")) == ["Who sang #9 Dream?"]


def test_a_users_parser_is_held_to_the_same_rules():
    form = PlanFormat("\n", 2, lambda reply: reply.split(";") if reply else None)
    found = [form.parse(reply, "") for reply in (f"{WHO}; {WHERE}", f"{WHERE};{WHO}", "A;B;C", "")]
    assert found == [Plan(TWO), None, None, None]
    with pytest.raises(InputError, match="a list of steps"):
        PlanFormat("\n", 2, str.strip).parse(WHO, "")


@pytest.mark.parametrize(
    ("reply", "question", "steps"),
    [
        ("Who directed Solaris? | Where was #1 born?", "", ("Who directed Solaris?", "Where was #1 born?")),
        ("1. Who directed Solaris? | 2. Where was #1 born?", "", ("Who directed Solaris?", "Where was #1 born?")),
        ("Who sang A | B?", "Who sang A | B?", ("Who sang A | B?",)),
        ("Who sang A | B?\nWhere was #1 born?", "", ("Who sang A | B?", "Where was #1 born?")),
        ("1. Who founded Up | Down?", "", ("Who founded Up | Down?",)),
        ("Who? | | Where was #1 born?", "", None),
    ],
)
def test_the_default_planners_bars_part_steps(reply, question, steps):
    plan = apex.parse_plan(reply, question)
    assert (plan and plan.steps) == steps
