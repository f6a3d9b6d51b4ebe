"""What training is paid for and taught: empty answers, shared steps, and evidence in a corpus that is cut otherwise."""

import tracemalloc
from dataclasses import replace

import pytest
from conftest import indexed

from apex.core import (
    Episode,
    Example,
    GoldStep,
    Passage,
    Plan,
    Round,
    Splits,
    StepResult,
    evidence,
    exact_match,
    strict_f1,
    strict_match,
    token_f1,
)
from apex.core.errors import InputError
from apex.core.evidence import EvidenceFinder, mentions, support_recall
from apex.core.groups import question_groups, split_val
from apex.io.corpus import StoredCorpus
from apex.runs.data import prepare
from apex.training.labelling import _works
from apex.training.trajectories import build_trajectories
from rewards import Answer, HungarianMatcher, Subgoal

STEP = "Where was Ida Foxley born?"
GOLD = Passage.of("Ida Foxley", "Ida Foxley, a director of films, was born in Ashford in 1920.")


def question(gold=GOLD, answer="Ashford", key="1"):
    return Example(key, STEP, (answer,), Plan((STEP,)), (GoldStep(answer, evidence=(gold,)),), (gold,))


@pytest.mark.parametrize("gold", ["The The", "A", "!!!"])
@pytest.mark.parametrize("rule", ["musique", "hotpotqa"])
def test_an_answer_that_normalises_to_nothing_must_be_written_out_to_be_paid(gold, rule, minilm):
    example = replace(question(answer=gold), scoring=rule)
    attempts = [Episode(STEP, None)] + [
        Episode(STEP, example.plan, steps=(StepResult(1, STEP, text),), answer=text)
        for text in ("", "an", "?", gold.lower())
    ]
    for term in (Answer("f1"), Answer("em"), Subgoal(HungarianMatcher(minilm))):
        assert term.score([example] * 5, attempts) == [0, 0, 0, 0, 1]
    assert exact_match("", [gold]) == token_f1("", [gold]) == 1  # The official rule, which reports keep.


def test_training_scores_other_answers_by_the_official_rule():
    assert strict_f1("the Red Fox.", ["A", "red hen"]) == 0.5 and strict_match("The fox!", ["A", "fox"]) == 1


def books(ids, answered):
    return [
        Example(
            str(n),
            f"Where was the author of Book{n} born?",
            (f"Town{n}",),
            Plan((f"Who wrote Book{n}?", "Where was #1 born?")),
            tuple(
                GoldStep(f"{word}{n}" * answered, i.format(n=n)) for word, i in zip(("Ann", "Town"), ids, strict=True)
            ),
        )
        for n in range(40)
    ]


@pytest.mark.parametrize("answered", [True, False])
@pytest.mark.parametrize("ids", [("", ""), ("1", "2"), ("0", "1"), ("Q1", "Q2"), ("a", "b"), ("q{n}_1", "q{n}_2")])
def test_steps_are_not_shared_for_their_position_or_for_an_unknown_answer(ids, answered):
    examples = books(ids, answered)
    assert len(question_groups(examples)) == 40 and len(split_val(examples, 4, 0)[1]) == 4
    sequel = replace(examples[0], question="Another?", plan=Plan(("Who wrote Book0?", "When did #1 die?")))
    assert [0, 40] in question_groups([*examples, sequel])


def test_a_step_that_points_back_in_words_is_not_shared():
    examples = [replace(e, plan=Plan((e.plan.steps[0], "Where was that person born?"))) for e in books(("", ""), False)]
    assert len(question_groups(examples)) == 40


def test_a_data_sets_own_step_ids_join_questions_in_other_words():
    assert len(question_groups(books(("1{n}07", "5531"), True))) == 1


class Words:
    """A vocabulary in which a word is a token."""

    def clip(self, texts, tokens):
        return [" ".join(text.split()[:tokens]) for text in texts]


def taught(corpus, example, settings, folder):
    """The executor's target after each passage that it is shown first."""
    located = EvidenceFinder(corpus, [example], False).locate(example)
    built = build_trajectories([located], indexed(corpus, folder), Words(), replace(settings, compose=False))
    return [list(vars(d).values())[1] for d in built.demonstrations if "say unanswerable" in d.prompt]


FAR = Passage("far", "Ida Foxley", "Her cradle stood in Ashford. " + "Much else happened there. " * 20)


@pytest.mark.parametrize(
    ("first", "target"),
    [
        (Passage("0", "Ida Foxley", "Ida Foxley was born in Ashford."), ["Ashford"]),
        (Passage("0", "Ida Foxley (films)", "Ida Foxley, born in Ashford, made them."), ["Ashford"]),
        (Passage("0", "Ida Foxley", "Ida Foxley was born poor, and retired in 1970."), ["unanswerable"]),
        (Passage("0", "Born Foxley", "Foxley was born, born, born in Ashford."), []),
    ],
)
def test_the_executor_is_taught_by_what_the_passage_says(first, target, executor_settings, tmp_path):
    far = replace(FAR, title="Cradles") if first.title == "Born Foxley" else FAR
    assert taught([first, far], question(gold=replace(GOLD, title=far.title)), executor_settings, tmp_path) == target


def test_no_answer_is_taught_from_a_title_alone_or_from_words_that_were_cut_off(executor_settings, tmp_path_factory):
    silent = Passage("0", "Ida Foxley", "Ida Foxley made films.")
    assert (
        taught([silent], question(Passage.of("Ida Foxley", "")), executor_settings, tmp_path_factory.mktemp("a")) == []
    )
    short = replace(executor_settings, max_passage_tokens=6)
    assert taught([GOLD], question(), short, tmp_path_factory.mktemp("b")) == ["unanswerable"]
    marked = question(answer="Ashford, Kent")  # The data set vouches for its own passage.
    assert taught([GOLD], marked, executor_settings, tmp_path_factory.mktemp("c")) == ["Ashford, Kent"]


@pytest.mark.parametrize("stored", [True, False])
def test_doubled_quotes_and_clashing_ids_do_not_mislead_matching(stored, tmp_path):
    same = Passage("1", "Help", 'She sang ""Help"" in Ashford.')
    chunk = Passage("2", '""Weird"" Ida', "Born in Ashford.")
    passages = [same, chunk, Passage("3", '""Weird"" Ida', "She retired."), Passage("7", "Other", "Ashford.")]
    golds = [Passage.of("Song", 'She sang "Help" in Ashford.'), Passage("7", '"Weird" Ida', "She is from Ashford.")]
    examples = list(map(question, golds))
    finder = EvidenceFinder(StoredCorpus.write(passages, tmp_path / "c") if stored else passages, examples, False)
    located = list(map(finder.locate, examples))
    assert [e.steps[0].evidence for e in located] == [(same,), (chunk,)]
    assert [e.support_ids for e in located] == [({"1"},), ({"2"},)]


@pytest.mark.parametrize(
    ("text", "answer", "held"),
    [("林小雨出生于青河镇。", "青河镇", True), ("(1920–1990)", "1990", True), ("the U.S. army", "US", True),
     ("The The played.", "The The", True), ("Ashfordshire", "Ashford", False), ("Any text", "", False)],
)  # fmt: skip
def test_an_answer_is_mentioned_as_whole_words_in_any_script(text, answer, held):
    assert mentions(Passage.of("", text), answer) == held


@pytest.mark.parametrize("answer", ["Town{}", "Kent", ""])
def test_matching_is_linear_when_all_passages_share_a_title(answer, monkeypatch):
    count, read = 2000, []
    corpus = [Passage(str(n), "Notes", f"Person{n} lives in Town{n} in Kent.") for n in range(count)]
    examples = [question(Passage.of("Notes", f"Otherwise {n}."), answer.format(n), str(n)) for n in range(count)]
    monkeypatch.setattr(evidence, "mentions", lambda *pair: read.append(None) or mentions(*pair))
    tracemalloc.start()
    located = list(map(EvidenceFinder(corpus, examples, False).locate, examples))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert all(e.has_evidence for e in located) and len(read) <= 40 * count and peak < 30e6
    assert answer != "Town{}" or [e.steps[0].evidence for e in located] == [(p,) for p in corpus]


def test_a_servers_own_passages_count_as_evidence_by_what_they_say(executor_settings, tmp_path):
    chunk = Passage("theirs", "Ida Foxley", "She was born in Ashford.")
    (example,) = prepare(Splits((question(),), (), {}, (GOLD,)), 0, 0, 0, own_passages=True).train
    built = build_trajectories([example], indexed([chunk], tmp_path), Words(), executor_settings)
    assert (built.steps, built.misses) == (1, 0)
    assert support_recall(example, Episode(STEP, None, own_passages=(chunk,))) == 1


def test_a_yes_or_no_keeps_its_plan_only_with_all_the_evidence():
    other = Passage.of("Tom Reed", "Tom Reed was born in Ashford.")
    example = Example("1", "Same town?", ("yes",), supports=(GOLD, other))

    def episode(*passages):
        return Episode("?", Plan((STEP,)), steps=(StepResult(1, STEP, "x", (Round(STEP, passages),)),), answer="yes")

    assert _works(example, episode(GOLD, other)) and not _works(example, episode(GOLD))
    assert not _works(replace(example, supports=()), episode(GOLD))


def test_a_question_past_the_limit_is_refused_from_any_data_set():
    with pytest.raises(InputError, match="'long' has 250,000 characters, and the limit is 20,000"):
        prepare(Splits((), (), {"eval": (Example("long", "word " * 50_000, ("x",)),)}, ()), 0, 0, 0)
