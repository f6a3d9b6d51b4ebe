"""A long passage is cut to the part that bears on what is asked."""

from dataclasses import replace

import pytest
from conftest import TESTS, indexed
from hypothesis import given
from hypothesis import strategies as st

from apex.agents import SearchExecutor
from apex.agents.excerpts import excerpts
from apex.core import Example, GoldStep, Plan, Task
from apex.models import HttpEngine
from apex.training.trajectories import build_trajectories
from envs.datasets import Files

BORN = "When was Lena Ostby born?"
FILLER = "The harbour was rebuilt after the great storm. " * 40


@pytest.fixture(scope="module")
def passages():
    return list(Files().read_corpus(str(TESTS / "data/cases/long_passage_corpus.jsonl")).passages)


@pytest.fixture(scope="module")
def retriever(passages, tmp_path_factory):
    return indexed(passages, tmp_path_factory.mktemp("long"))


def test_the_reader_finds_an_answer_at_the_end_of_a_long_passage(flan, executor_settings, retriever):
    (reply,) = SearchExecutor(flan, replace(executor_settings, max_rounds=1)).search([Task(BORN, BORN)], retriever)
    assert reply.answer == "1909" and reply.cost.cut_passages == 1


def test_the_executor_is_taught_from_the_part_that_it_reads(flan, executor_settings, passages, retriever):
    step = GoldStep("1909", evidence=(passages[0],))
    example = Example("1", BORN, ("1909",), Plan((BORN,)), (step,), (passages[0],))
    (taught,) = build_trajectories([example], retriever, flan, replace(executor_settings, compose=False)).demonstrations
    assert taught.target == "1909" and "born in the year 1909" in taught.prompt


@pytest.mark.parametrize(
    ("query", "sentence"),
    [
        ("Where did Ida Foxley die?", "She died in Ashford."),
        ("Who is the spouse of Ida Foxley?", "She married Dr. J. Wisława."),
        ("Which films did Ida Foxley direct?", "She directed two of them."),
    ],
)
def test_each_query_gets_the_opening_and_its_own_sentence(flan, query, sentence):
    text = f"Ida Foxley: Ida Foxley was a writer. {FILLER}".join(["", "She married Dr. J. Wisława. "])
    text += f"{FILLER}She directed two of them. {FILLER}She died in Ashford."
    (shown,) = excerpts([text], [query], flan, 40)
    assert shown.startswith("Ida Foxley: Ida Foxley was a writer.") and f" ... {sentence}" in shown


def test_text_without_spaces_or_sentences_is_cut_by_its_query_too():
    server = HttpEngine("http://127.0.0.1:1", "unused")
    texts = ["港口在大风暴之后重建。" * 60 + "林小雨出生在青石镇。", "row of a table " * 200 + "Foxley 1909"]
    chinese, table = excerpts(texts, ["林小雨出生在哪里？", "Foxley"], server, 30)
    assert "青石镇" in chinese and "1909" in table


@given(st.text("ab .!\nł林 A", max_size=200), st.text("ab ", max_size=8), st.integers(1, 40))
def test_an_excerpt_always_fits_and_a_text_that_fits_is_whole(flan, text, query, tokens):
    (shown,) = excerpts([text], [query], flan, tokens)
    assert flan.clip([shown], tokens) == [shown]
    assert (shown == text) == (flan.clip([text], tokens) == [text])
