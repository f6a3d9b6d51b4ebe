"""Steps that are answered by rule."""

import subprocess
import sys

import pytest
from conftest import TESTS, read_lines

from apex.agents.comparing import answers_the_question, compare


@pytest.mark.parametrize(
    ("step", "answers", "expected"),
    [
        ("Which year is earlier, {} or {}?", ["1950", "1961"], "1950"),
        ("Which year is earlier, {} or {}?", ["1961", "1950"], "1950"),
        ("Who was born later, Ann ({}) or Bo ({})?", ["3 May 1950", "April 30, 1950"], "Ann"),
        ("Who is older, Ann, Duchess of Oslo ({}) or Bo ({})?", ["c. 980", "1012"], "Ann, Duchess of Oslo"),
        ("Who is younger, Ann ({}) or Bo ({})?", ["1950-03-02", "1950-03-11"], "Bo"),
        ("Was Ann ({}) or Bo ({}) born first?", ["1950", "1940"], "Bo"),
        ("Who died first out of Ann ({}) and Bo ({})?", ["1940", "1950"], "Ann"),
        ("Which came out first, The Last Day (2011) ({}) or Later ({})?", ["2011", "2014"], "The Last Day (2011)"),
        ("Who lived longer, Ann ({}, {}) or Bo ({}, {})?", ["1900", "1950", "1800", "1890"], "Bo"),
        ("Which has more people, Oslo ({}) or Rome ({})?", ["709,000", "2.8 million"], "Rome"),
        ("Which river is shorter, Aa ({}) or Ee ({})?", ["90 km", "120 km"], "Aa"),
        ("Are {} and {} the same?", ["Ashford", "Ashford"], "yes"),
        ("Are {} and {} the same?", ["1,000", "1000.0"], "yes"),
        ("Are {} and {} equal?", ["-5", "5"], "no"),
        ("Which is longer, Aa ({}) or Ee ({})?", ["900 m", "2 km"], "Ee"),
        ("Which is larger, Aa ({}) or Ee ({})?", ["3 square miles", "5 km²"], "Aa"),
        ("Which has more people, Aa ({}) or Ee ({})?", ["1.2 trillion", "709,000 people"], "Aa"),
        ("Which has fewer members, Aa ({}) or Ee ({})?", ["twenty-one", "9"], "Ee"),
        ("Which film has the director who died first, Not Now ({}) or Or ({})?", ["1990", "June 1980"], "Or"),
        ("Did Ann ({}) or Bo ({}) die first?", ["1950", "1940"], "Bo"),
        ("Are Ann ({}) and Bo ({}) from the same country?", ["the U.S.", "American"], "yes"),
        ("Does Ann ({}) have the same nationality as Bo ({})?", ["French", "France"], "yes"),
        ("Do Ann ({}) and Bo ({}) share the same nationality?", ["Dutch", "Denmark"], "no"),
        ("Are Ann ({}) and Bo ({}) from the same country?", ["India", "Indian"], "yes"),
        ("Are Ann ({}) and Bo ({}) from the same country?", ["Niger", "Nigeria"], "no"),
        ("Were Ann ({}) and Bo ({}) born in the same year?", ["3 May 1950", "June 1950"], "yes"),
        ("Were Ann ({}) and Bo ({}) born on the same day?", ["3 May 1950", "May 3, 1950"], "yes"),
        ("Who was born first, Ann ({}) or Bo ({})?", ["3 Dec 1950", "4 March 1950"], "Bo"),
        ("Who died younger, Ann ({}, {}) or Bo ({}, {})?", ["1900", "1930", "1800", "1890"], "Ann"),
        ("Who died older, Ann ({}, {}) or Bo ({}, {})?", ["1900", "1930", "1800", "1890"], "Bo"),
    ],
)
def test_dates_numbers_and_equality_are_compared(step, answers, expected):
    assert compare(step.format(*answers), answers) == expected


@pytest.mark.parametrize(
    ("step", "answers"),
    [
        ("Which road links {} and {}?", ["Oslo", "Rome"]),
        ("What was the first road between {} and {}?", ["Oslo", "Rome"]),
        ("Which team won the most titles between {} and {}?", ["1950", "1961"]),
        ("Who was the first king of Norway between {} and {}?", ["1150", "1261"]),
        ("Who is older, Ann ({}) or Bo ({})?", ["1950", "unknown"]),
        ("Who is older, Ann ({}) or Bo ({})?", ["1950", "1950"]),
        ("Who was born first, Ann ({}) or Bo ({})?", ["300 BC", "200 BC"]),
        ("Was Ann ({}) born earlier than Bo ({})?", ["1950", "1961"]),
        ("Are {} and {} in the same country?", ["Oslo", "Bergen"]),
        ("Were {} and {} born in the same year?", ["Ann", "Bo"]),
        ("Were Ann ({}) and Bo ({}) born in the same decade?", ["1951", "1953"]),
        ("Is the director of {} the same as the director of {}?", ["Solaris", "Stalker"]),
        ("Is {} greater than or equal to {}?", ["10", "5"]),
        ("Are {} and {} not the same?", ["Oslo", "Oslo"]),
        ("Who was not born first, Ann ({}) or Bo ({})?", ["1950", "1961"]),
        ("Which is less recent, Aa ({}) or Ee ({})?", ["1950", "1961"]),
        ("Who was born first, Ann ({}) or Bo ({})?", ["300 B.C.", "200 B.C."]),
        ("Who was born first, Ann ({}) or Bo ({})?", ["1950", "4 March 1950"]),
        ("Which is older, Aa ({}) or Ee ({})?", ["800 years", "300 years"]),
        ("Are {} and {} the same?", ["Bombay", "Mumbai"]),
        ("Are {} and {} the same?", ["unknown", "unknown"]),
        ("Are {} and {} the same?", ["1950", "3 May 1950"]),
        ("Are Ann ({}) and Bo ({}) from the same country?", ["Scottish", "British"]),
        ("Are Ann ({}) and Bo ({}) from the same country?", ["Puerto Rico", "American"]),
        ("Are Ann ({}) and Bo ({}) from the same country?", ["Georgia", "United States"]),
        ("Are Ann ({}) and Bo ({}) from the same country?", ["French-American", "American"]),
        ("Are Ann ({}) and Bo ({}) from the same country?", ["CA", "USA"]),
        ("Are Ann ({}) and Bo ({}) from the same country as Cy?", ["France", "France"]),
        ("Aren't Ann ({}) and Bo ({}) from the same country?", ["France", "France"]),
        ("Are Ann ({}) and Bo ({}) from the same city?", ["France", "France"]),
        ("Were Ann ({}) and Bo ({}) born in the same month?", ["1950", "1950"]),
        ("Were Ann ({}) and Bo ({}) born on the same day?", ["May 1950", "May 1950"]),
        ("Who was born first, Ann ({}) or Bo ({})?", ["c. 1950", "1953"]),
        ("Who was born first, Ann ({}) or Bo ({})?", ["after 1950", "1953"]),
        ("Who was born first, Ann ({}) or Bo ({})?", ["1950 or 1960", "1953"]),
        ("Who was born first, Ann ({}) or Bo ({})?", ["31 February 1950", "1953"]),
        ("Who was born first, Ann ({}), Cy or Bo ({}) or Di?", ["1950", "1953"]),
        ("Who lived longer, Ann ({}, {}) or Bo ({}, {})?", ["1900", "1950", "1800", "1851"]),
        ("Which is older, Aa ({}) or Ee ({})?", ["800", "300"]),
        ("Which is bigger, Aa ({}) or Ee ({})?", ["1890", "1975"]),
        ("Which is longer, Aa ({}) or Ee ({})?", ["900 kg", "2 km"]),
        ("Which costs more, Aa ({}) or Ee ({})?", ["$5", "€9"]),
        ("Which has more people, Aa ({}) or Ee ({})?", ["709.000", "90,000"]),
        ("Which has more people, Aa ({}) or Ee ({})?", ["over 5,000", "6,000"]),
        ("Which has more people, Aa ({}) or Ee ({})?", ["2.8 million", "2,810,000"]),
        ("Which has a higher rank, Aa ({}) or Ee ({})?", ["2", "22"]),
        ("Which film has more awards, {} or {}?", ["Apollo 13", "2001: A Space Odyssey"]),
        ("Is {} the same?", ["Oslo"]),
        ("Are they the same?", ["", " "]),
    ],
)
def test_any_other_step_is_left_to_the_model(step, answers):
    assert compare(step.format(*answers), answers) is None


@pytest.mark.parametrize(
    ("answer", "question", "final"),
    [
        ("Ann", "Who is older, Ann or Bo?", True),
        ("1950", "Who is older, Ann or Bo?", False),
        ("1950", "Which year is earlier, that of Ann's birth or that of Bo's?", True),
        ("no", "Were Ann and Bo born in the same town?", True),
        ("no", "Which town were Ann and Bo both born in?", False),
    ],
)
def test_a_comparison_is_final_only_if_it_gives_what_the_question_asks_for(answer, question, final):
    assert answers_the_question(answer, question) == final


@pytest.mark.parametrize("case", read_lines(TESTS / "data/cases/comparison_steps.jsonl"), ids=lambda case: case["step"])
def test_a_step_that_invites_a_wrong_answer_gets_the_right_one_or_none(case):
    assert compare(case["step"], case["answers"]) in case["right"]


def test_the_libraries_load_only_when_something_is_compared():
    libraries = {"pint", "countryinfo", "number_parser", "dateutil"}
    code = f"import sys, apex.agents.comparing; print({libraries} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"
