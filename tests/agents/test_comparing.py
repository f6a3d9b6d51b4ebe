"""Steps that are answered by rule."""

import pytest

from apex.agents.comparing import compare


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
        ("Are {} and {} the same?", ["Ashford", "New Ashford"], "no"),
        ("Are Ann ({}) and Bo ({}) from the same country?", ["India", "Indian"], "yes"),
        ("Are Ann ({}) and Bo ({}) from the same country?", ["Niger", "Nigeria"], "no"),
        ("Were Ann ({}) and Bo ({}) born in the same year?", ["3 May 1950", "June 1950"], "yes"),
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
        ("Is {} the same?", ["Oslo"]),
        ("Are they the same?", ["", " "]),
    ],
)
def test_any_other_step_is_left_to_the_model(step, answers):
    assert compare(step.format(*answers), answers) is None
