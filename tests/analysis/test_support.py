"""Whether an answer has evidence, and the sentence that sums a run up."""

import pytest

from apex.analysis.support import missing_support
from apex.analysis.takeaway import takeaway
from apex.core import Episode, Passage, Round, StepResult

COUNTRY = Passage("1", "Millia", "Millia has Waterville as its capital.")
CITY = Passage("2", "Waterville", "Waterville has Ann Lee as its mayor.")


def episode(question, *steps):
    done = (StepResult(n, text, answer, (Round(text, (found,)),)) for n, (text, answer, found) in enumerate(steps, 1))
    return Episode(question, None, steps=tuple(done), answer=steps[-1][1])


@pytest.mark.parametrize(
    ("question", "answer", "supported"),
    [
        ("What is the capital of Millia?", "Waterville", True),
        ("what is the capital of millia", "Waterville", True),
        ("What is the capital of France?", "Waterville", False),
        ("what is the capital of france", "Waterville", False),
        ("what is the capital of the uk?", "Waterville", False),
        ("USA capital?", "Waterville", False),
        ("What is the capital of Millia?", "Paris", False),
        ("What is the capital of Millia?", "", False),
    ],
)
def test_a_passage_must_have_the_answer_and_be_about_what_was_asked(question, answer, supported):
    assert bool(missing_support(episode(question, (question, answer, COUNTRY)))) != supported


@pytest.mark.parametrize(("country", "reason"), [("Millia", ""), ("France", '"What is the capital of France?"')])
def test_a_chain_is_supported_only_if_every_step_is(country, reason):
    steps = (f"What is the capital of {country}?", "Waterville", COUNTRY), ("Who leads Waterville?", "Ann Lee", CITY)
    found = missing_support(episode(f"Who leads the capital of {country}?", *steps))
    assert found.endswith(reason) and bool(found) == bool(reason)


def test_the_takeaway_says_which_gaps_are_within_noise():
    gaps = {
        "ours - single_shot": {"f1": 0.3, "f1_ci": [0.2, 0.4]},
        "ours - warm_start": {"f1": -0.01, "f1_ci": [-1, 1]},
    }
    assert takeaway("dev", {"rows": {"ours": {"f1": 0.5}}, "differences": gaps}, "ours") == (
        "On dev, `ours` scores 50.0 F1: 30.0 above a single search, "
        "and 1.0 below its warm start, which is within noise."
    )
