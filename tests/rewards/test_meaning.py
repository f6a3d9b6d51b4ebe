import pytest

from apex.config.compose import compose
from apex.config.targets import factory
from apex.core import Episode, Example, Plan
from rewards.wording import FAULT_FACTOR, asks_agree, asks_no_more, faces_same_way, masked_alike, names_agree


@pytest.fixture(scope="module")
def quality():
    term = factory("term", compose([])["reward"]["terms"]["plan_quality"]["term"])()

    def score(gold, step):
        example = Example("q", "Tell me about it.", ("x",), Plan((gold,)))
        return term.score([example], [Episode(example.question, Plan((step,)))])[0]

    return score


@pytest.mark.parametrize(
    ("gold", "right", "wrong"),
    [
        ("Which country is Lumapas in?", "Lumapas belongs to what country?", "Which country borders Lumapas?"),
        ("Which country is Seria in?", "What nation is Seria part of?", "Which country borders Seria?"),
        ("Who owns Scion?", "Which company is the parent of Scion?", "What does Scion own?"),
        ("What was Oslo's population?", "How many people lived in Oslo?", "What was Oslo's area?"),
        ("who played thelma in the film", "Which actress starred as Thelma?", "who created thelma in the film"),
    ],
)
def test_a_right_step_in_other_words_beats_a_wrong_one_in_the_gold_steps_words(quality, gold, right, wrong):
    assert quality(gold, right) > quality(gold, wrong)
    assert quality(gold, gold) == pytest.approx(1)


@pytest.mark.parametrize(
    ("step", "gold"),
    [
        ("Who makes the PlayStation?", "Who makes the Play Station?"),
        ("Which treaty enlarged the United States?", "Which treaty enlarged the US?"),
        ("Where is the emu native?", "Where are Emus from?"),
    ],
)
def test_a_name_may_be_spelt_in_another_way(step, gold):
    assert names_agree(step, gold, "Q?") == 1


def test_a_name_in_the_place_of_another_costs_more_than_one_added_or_dropped():
    gold = "Who directed Solaris?"
    added, dropped, swapped = "Which Russian directed Solaris?", "Who directed the film?", "Who directed Stalker?"
    assert [names_agree(step, gold, "Q?") for step in (added, dropped, swapped)] == [0.7, 0.5, 0]


def test_a_name_is_masked_in_both_steps_if_either_capitalises_it():
    assert masked_alike("Thelma was played by whom?", "Who played Thelma?") == (
        "X was played by whom?",
        "Who played X?",
    )
    assert masked_alike("Who played Thelma?", "who played thelma") == ("Who played X?", "Who played X?")


@pytest.mark.parametrize(
    ("step", "gold", "factor"),
    [
        ("What flows into Lake Ora?", "What does Lake Ora flow into?", FAULT_FACTOR),
        ("What is #1 the capital of?", "What is the capital of #1?", FAULT_FACTOR),
        ("What is #1's capital?", "What is the capital of #1?", 1),
        ("By whom was Solaris directed?", "Who directed Solaris?", 1),
        ("#1 is in which country?", "Which country is #1 in?", 1),
    ],
)
def test_a_relation_turned_round_is_a_fault_and_a_passive_or_possessive_is_not(step, gold, factor):
    assert faces_same_way(step, gold) == factor


def test_a_question_word_after_and_is_a_second_question_only_if_there_was_a_first():
    gold = "Along with Oslo, what city uses the station?"
    assert asks_no_more("The station serves Oslo and which other city?", gold) == 1
    assert asks_no_more("Along with Oslo, what city uses the station and where is it?", gold) == FAULT_FACTOR


@pytest.mark.parametrize(
    "step", ["Tell me, what does Oslo export to Bergen?", "What does Oslo export to Bergen, please?"]
)
def test_words_that_are_only_added_to_the_gold_step_cost_little(quality, step):
    assert quality("What does Oslo export to Bergen?", step) > 0.85


def test_in_bfloat16_a_reward_is_nearly_the_same_and_does_not_depend_on_its_batch(world):
    examples = [example for example in world.train if example.plan][:6]
    episodes = [Episode(e.question, Plan([f"Tell me: {step}" for step in e.plan]), plan_only=True) for e in examples]

    def totals(precision, every=1):
        scheme = factory("reward", compose([f"runtime.precision={precision}"])["reward"])()
        return [score.total for score in scheme.score(examples[::every], episodes[::every])]

    halved = totals("bfloat16")
    assert halved[::-3] == totals("bfloat16", -3) and halved == pytest.approx(totals("auto"), abs=0.05)


@pytest.mark.parametrize(
    ("step", "agrees"),
    [
        ("Which film is Solaris?", False),
        ("Which Solaris came out first?", False),
        ("What is the release date of Solaris?", True),
        ("Solaris came out in which year?", True),
    ],
)
def test_only_a_step_that_speaks_of_a_time_matches_one_that_asks_when(step, agrees):
    gold = "When was Solaris released?"
    assert asks_agree(step, gold) == asks_agree(gold, step) == (1 if agrees else FAULT_FACTOR)
