"""Whether an answer has evidence, and the sentence that sums a run up."""

import pytest
from conftest import TESTS, read_lines

from apex.analysis.support import with_support
from apex.analysis.takeaway import takeaway
from apex.config.compose import compose
from apex.core import Episode, Passage, Round, StepResult
from apex.runs import answerer

COUNTRY = Passage("1", "Millia", "Millia has Waterville as its capital.")
CITY = Passage("2", "Waterville", "Waterville has Ann Lee as its mayor.")
SMALL = [
    Passage(str(n), p["title"], p["text"]) for n, p in enumerate(read_lines(TESTS / "data/cases/small_corpus.jsonl"))
]


@pytest.fixture(scope="module", params=["auto", "bfloat16"])
def judge(request):
    model = answerer.EntailmentModel(compose([])["support_model"], "auto", request.param)

    def judged(question, *steps):
        done = (StepResult(n, text, said, (Round(text, found),)) for n, (text, said, found) in enumerate(steps, 1))
        return with_support([Episode(question, None, steps=tuple(done), answer=steps[-1][1])], model)[0]

    return judged


@pytest.mark.parametrize(
    ("question", "answer", "supported"),
    [
        ("What is the capital of Millia?", "Waterville", True),
        ("what is the capital of millia", "Waterville", True),
        ("Which city is the seat of Millia's government?", "Waterville", True),
        ("What is the capital of France?", "Waterville", False),
        ("what is the capital of france", "Waterville", False),
        ("USA capital?", "Waterville", False),
        ("What is the capital of Millia?", "Paris", False),
        ("What is the capital of Millia?", "", False),
    ],
)
def test_a_passage_must_give_the_answer_to_what_was_asked(judge, question, answer, supported):
    assert judge(question, (question, answer, (COUNTRY,))).supported is supported


@pytest.mark.parametrize(
    ("question", "answer", "supported"),
    [
        ("When did Lena Ostby die?", "1951", False),
        ("When did Lena Ostby die?", "1909", False),
        ("Who killed Lena Ostby?", "Lena Ostby", False),
        ("Is Lena Ostby a murderer?", "yes", False),
        ("What happened on Mars in 1909?", "Lena Ostby was born", False),
        ("Was Lena Ostby born in 1850?", "yes", False),
        ("When was Tom Reyne born?", "1909", False),
        ("Where was Tom Reyne born?", "Bellhouse", False),
        ("What is Lena Ostby's nationality?", "French", False),
        ("Who founded Fen Gazette?", "1890", False),
        ("When did Tom Reyne die?", "When did Tom Reyne die?", False),
        ("When was Maria Ostby born?", "1909", False),
        ("When was the author of The Salt Road born?", "1909", True),
        ("What is the population of Velin?", "709,000", True),
    ],
)
def test_shared_words_are_no_support(judge, question, answer, supported):
    assert judge(question, (question, answer, tuple(SMALL))).supported is supported


@pytest.mark.parametrize(("country", "doubt"), [("Millia", ""), ("France", '"What is the capital of France?"')])
def test_a_chain_is_supported_only_if_every_step_is(judge, country, doubt):
    first, second = f"What is the capital of {country}?", "Who is the mayor of Waterville?"
    steps = (first, "Waterville", (COUNTRY,)), (second, "Ann Lee", (CITY,))
    episode = judge(f"Who is the mayor of the capital of {country}?", *steps)
    assert episode.doubt.endswith(doubt) and episode.supported == (not doubt)


def test_the_takeaway_says_which_gaps_are_within_noise():
    gaps = {
        "ours - single_shot": {"f1": 0.3, "f1_ci": [0.2, 0.4]},
        "ours - warm_start": {"f1": -0.01, "f1_ci": [-1, 1]},
    }
    assert takeaway("dev", {"rows": {"ours": {"f1": 0.5}}, "differences": gaps}, "ours") == (
        "On dev, `ours` scores 50.0 F1: 30.0 above a single search, "
        "and 1.0 below its warm start, which is within noise."
    )
