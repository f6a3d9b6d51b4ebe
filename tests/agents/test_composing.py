"""The final answer from pooled evidence, and the plans that need none."""

# ruff: noqa: F811

from dataclasses import replace

import pytest
from support.executor import BOOK, EXAMPLE, FILM, IVAN, PLAN, CountingPool, engine, retriever  # noqa: F401

from apex.agents import MethodContext, SearchExecutor, SingleShot, execute
from apex.agents.chains import Chain, finish
from apex.agents.composing import final_prompts, settled_answer
from apex.core import Episode, Example, Fact, Plan, Round, State, StepResult, Task
from apex.core.solving import final_task
from apex.training.final_answers import final_demonstrations
from envs import SearchEnvironment
from rewards import Answer, Scheme, SupportRecall, Thrift, Weighted

QUESTION = "Of which city is the director of Solaris a native?"


@pytest.fixture
def settings(executor_settings):
    return replace(executor_settings, question_passages=1, compare=True)


@pytest.fixture
def environment(engine, retriever, settings):
    return SearchEnvironment(CountingPool(SearchExecutor(engine, settings), retriever))


def step(number, text, answer, passage, **more):
    return StepResult(number, text, answer, (Round(text, (passage,)),), **more)


def test_the_prompt_has_the_questions_own_passage_and_those_of_wrong_and_failed_steps(engine, retriever, settings):
    steps = step(1, "Where is Emma set?", "Oslo", BOOK), step(2, "Who is Ivan?", "", IVAN, failed=True)
    (final,) = final_prompts([final_task(State("Who directed Solaris?", steps))], retriever, engine, settings)
    assert all(passage.text in final.prompt for passage in (FILM, BOOK, IVAN))
    assert "Where is Emma set? Oslo." in final.prompt and "Who is Ivan?" not in final.prompt
    assert (final.rounds, final.cost.searches) == ((Round("Who directed Solaris?", (FILM,)),), 1)


def test_an_episode_keeps_the_questions_own_passages(environment):
    (episode,) = execute(environment, [Episode("Who directed Solaris?", Plan(("Where is Emma set?",)))])
    assert episode.own_passages == (FILM,) and episode.passages == (BOOK, FILM) and episode.cost.searches == 2


@pytest.mark.parametrize("plan", [Plan((QUESTION,)), None], ids=["whole", "invalid"])
def test_a_question_that_stays_whole_is_answered_as_by_a_single_search(environment, plan):
    (single,) = SingleShot(1).answer([QUESTION], MethodContext(environment))
    (episode,) = execute(environment, [Episode(QUESTION, plan)])
    assert (episode.answer, episode.steps, episode.cost) == (single.answer, single.steps, single.cost)
    assert episode.plan == plan


def test_an_invalid_plan_earns_nothing_from_its_fallback(environment):
    whole, invalid = execute(environment, [Episode(QUESTION, Plan((QUESTION,))), Episode(QUESTION, None)])
    example = Example("1", QUESTION, (whole.answer,), supports=whole.passages)
    scheme = Scheme({type(term).__name__: Weighted(term) for term in (Answer(), SupportRecall(), Thrift())})
    assert [score.total for score in scheme.score([example] * 2, [whole, invalid])] == [pytest.approx(2.925), 0]
    assert execute(environment, [Episode(QUESTION, None)], fall_back=False) == [Episode(QUESTION, None)]


def test_a_comparison_takes_no_model_call_and_is_the_final_answer(environment):
    (episode,) = execute(environment, [Episode(EXAMPLE.question, PLAN)])
    assert (episode.answer, episode.own_passages, episode.cost.calls) == ("yes", (), 6)


def test_the_target_is_the_gold_answer_after_a_wrong_step_too_unless_the_prompt_lacks_it(engine, retriever, settings):
    example = Example("1", "Who directed Solaris?", ("Tarkovsky", "Ivan"))
    wrong = State(example.question, (step(1, "Where is Emma set?", "Oslo", BOOK),))
    shown, unseen = final_demonstrations(
        [example, replace(example, answers=("Olga",))], [wrong, wrong], retriever, engine, settings
    )
    assert [(each.target, "Oslo" in each.prompt) for each in shown] == [("Ivan", True), ("Ivan", False)]
    assert unseen == []


@pytest.mark.parametrize("passages", [1, 0])
def test_a_chain_with_no_answered_step_is_answered_by_the_questions_own_search(engine, retriever, settings, passages):
    executor = SearchExecutor(engine, replace(settings, question_passages=passages))
    (episode,) = finish([Chain(State("Who directed Solaris?"))], SearchEnvironment(CountingPool(executor, retriever)))
    assert (episode.own_passages, episode.cost.calls) == ((FILM,)[:passages], passages)


BORN = ("When was Ann Lee born?", "1950"), ("When was Bo born?", "3 May 1940")
DIRECTED = ("Who directed Sink or Swim?", "Ann Lee"), ("Who is the director of Emma (1996 film)?", "Bo")
NATIONS = ("Which country is Ann Lee a citizen of?", "French"), ("Where is Bo from?", "France")
LIVES = *BORN, ("When did Ann Lee die?", "2020"), ("When did Bo die?", "1960")
RELEASED = ("When was Emma released?", "1996"), ("When was Sink or Swim released?", "1990")
PEOPLE = ("What is the population of Oslo?", "709,000"), ("How many people live in Rome?", "2.8 million")
FILMS = "Which film has the director born later, Emma (1996 Film) or Sink or Swim?"


@pytest.mark.parametrize(
    ("question", "facts", "answer"),
    [
        ("Who is older, Ann Lee or Bo?", BORN, "Bo"),
        ("Who is older, Bo or Ann Lee?", BORN, "Bo"),
        ("Who is older Ann Lee or Bo?", BORN, "Bo"),
        ("Was Bo or Ann Lee born later?", BORN, "Ann Lee"),
        ("Who was born first out of Ann Lee and Bo?", BORN, "Bo"),
        ("Who lived longer, Ann Lee or Bo?", LIVES, "Ann Lee"),
        ("Who is older, Ann Lee or Bo?", (*BORN, ("Which is earlier, 1950 or 3 May 1940?", "3 May 1940")), "Bo"),
        ("Who is older, Ann Lee or Bo?", (*BORN, ("Is 1950 older than 3 May 1940 or Bo?", "Ann")), "Bo"),
        (FILMS, (*DIRECTED, *BORN), "Sink or Swim"),
        ("Are Ann Lee and Bo from the same country?", NATIONS, "yes"),
        ("Does Ann Lee have the same nationality as Bo?", (NATIONS[0], ("Where is Bo from?", "Peru")), "no"),
        ("Do Emma and Sink or Swim have directors of the same nationality?", (*DIRECTED, *NATIONS), None),
        (FILMS, DIRECTED, None),
        ("Who is older, Cy or Di?", BORN, None),
        ("Who is older, Ann Lee or Bo?", (BORN[0], ("When did Ann Lee die?", "2020")), None),
        ("Who is older, Ann Lee or Bo?", (BORN[0], ("When was Bo born?", "unanswerable")), None),
        ("Who is not older, Ann Lee or Bo?", BORN, None),
        ("Who is the aunt of Ann Lee or Bo?", BORN, None),
        ("Who won between Ann Lee and Bo?", BORN, None),
        ("Who died first, Ann Lee or Bo?", BORN, None),
        ("Who died first, Ann Lee or Bo?", LIVES[2:], "Bo"),
        ("Who is older, Ann Lee or Bo?", LIVES[2:], None),
        ("Who is older, Ann Lee or Bo?", (BORN[0], LIVES[3]), None),
        (FILMS, RELEASED, None),
        ("Which film came out first, Emma or Sink or Swim?", RELEASED, "Sink or Swim"),
        ("Which film came out first, Emma or Sink or Swim?", (*DIRECTED, *BORN), None),
        ("Which film came out first, Emma or Sink or Swim, according to Variety?", RELEASED, None),
        ("Who is oldest, Ann Lee, Cy or Bo?", BORN, None),
        ("Are Ann Lee, Cy and Bo from the same country?", NATIONS, None),
        ("Are Ann Lee and Bo from the same country?", (NATIONS[0], ("Where is Ann Lee from?", "France")), None),
        ("Are Ann Lee and Bo from the same country?", (("Where is Lima?", "Peru"), ("Where is Nice?", "France")), None),
        ("Are Ann Lee and Bo from the same country?", (NATIONS[0], ("Where did Bo die?", "Peru")), None),
        ("Do both films, Emma and Swim, have directors from the same country?", (*DIRECTED, *NATIONS), "yes"),
        ("Do both films, Emma and Swim, have producers from the same country?", (*DIRECTED, *NATIONS), None),
        ("Which has more people, Oslo or Rome?", PEOPLE, "Rome"),
        ("Which is larger, Oslo or Rome?", PEOPLE, "Rome"),
        ("Which has more bridges, Oslo or Rome?", PEOPLE, None),
        ("Which has the larger area, Oslo or Rome?", PEOPLE, None),
    ],
)
def test_a_question_that_compares_is_answered_by_rule_from_its_look_ups(settings, question, facts, answer):
    task = Task(question, question, tuple(Fact(*fact) for fact in facts))
    assert settled_answer(task, settings) == answer
    assert settled_answer(task, replace(settings, compare=False)) is None


def test_a_right_answer_may_need_all_its_evidence_to_be_paid():
    examples = [Example("1", QUESTION, ("Oslo",), supports=own) for own in ((FILM,), (FILM, IVAN), ())]
    episodes = [Episode(QUESTION, Plan((QUESTION,)), steps=(step(1, QUESTION, "Oslo", FILM),), answer="Oslo")] * 3
    assert Answer().score(examples, episodes) == [1, 1, 1]
    assert Answer(needs_evidence=True).score(examples, episodes) == [1, 0, 1]


def test_the_last_steps_answer_stands_where_the_model_finds_it_likely_enough(flan, retriever, settings):
    def composed(last, keep_last):
        steps = step(1, "Who directed Solaris?", "Ivan", FILM), step(2, "Where was Ivan born?", last, IVAN)
        executor = SearchExecutor(flan, replace(settings, keep_last=keep_last))
        (reply,) = executor.compose([final_task(State(QUESTION, steps))], retriever)
        return reply.answer, reply.cost.calls, reply.cost.searches

    unlikely = "a town in the south of Peru"
    own, calls, _ = composed(unlikely, 0)
    assert own != unlikely and calls == 1
    assert composed(unlikely, 1e-60) == (unlikely, 1, 1)
    assert composed(unlikely, 0.5) == (own, 2, 1)
    assert composed("unanswerable", 1e-60)[0] != "unanswerable"
