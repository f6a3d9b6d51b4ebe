"""The environment runs only what the terms need, and hands a term the run's executor and retriever."""

import inspect
import math
from dataclasses import replace

import pytest
from support.executor import BOOK, DECOY, FILM, IVAN, CountingPool, engine, retriever  # noqa: F401

from apex.agents import SearchExecutor
from apex.analysis.ranking import rankings, recalls
from apex.core import Episode, Example, InputError, Need, Plan, RewardContext, Round, StepResult
from apex.rl.environment import PlanEnvironment
from envs import SearchEnvironment
from rewards import Answer, AnswerGain, GoldRank, Scheme, Structure, SupportRecall, Thrift, Weighted

CHAIN = Plan(("Who directed Solaris?", "Where was #1 born?"))
QUESTION = Example("1", "Where was the director of Solaris born?", ("Oslo",), CHAIN, supports=(FILM, IVAN))


class StepAnswers:
    needs = frozenset({Need.READING})

    def score(self, examples, episodes):
        return [sum(bool(step.answer) for step in episode.steps) for episode in episodes]


@pytest.fixture
def opened(engine, retriever, executor_settings):  # noqa: F811
    """Gives an environment for some terms, and the prompts that its executor is asked."""
    asked = []

    class Recording:
        def __getattr__(self, name):
            return getattr(engine, name)

        def generate(self, prompts, *rest):
            asked.extend(prompts)
            return engine.generate(prompts, *rest)

    executor = SearchExecutor(Recording(), replace(executor_settings, question_passages=1, recall_from=0))

    def new(*terms):
        scheme = Scheme({type(term).__name__: Weighted(term) for term in terms})
        search = SearchEnvironment(CountingPool(executor, retriever))
        return PlanEnvironment(scheme, search=search, context=RewardContext(executor.model, retriever)), asked

    return new


@pytest.mark.parametrize(
    ("terms", "steps", "reads_last", "composes"),
    [
        ([Structure()], 0, False, False),
        ([SupportRecall(), Thrift()], 2, False, False),
        ([SupportRecall(), StepAnswers()], 2, True, False),
        ([SupportRecall(), Answer()], 2, True, True),
    ],
)
def test_a_plan_is_run_only_as_far_as_its_terms_need(opened, terms, steps, reads_last, composes):
    environment, asked = opened(*terms)
    (episode,) = environment.execute([QUESTION], [Episode(QUESTION.question, CHAIN)])
    assert [bool(step.rounds) and not step.failed for step in episode.steps] == [True] * steps
    assert any("Where was Ivan born?" in prompt for prompt in asked) == reads_last
    assert bool(episode.own_passages) == composes and bool(asked) == bool(steps)


def test_a_question_that_lacks_a_terms_label_is_not_run_for_it(opened):
    environment, _ = opened(SupportRecall(), Answer())
    examples = [QUESTION, replace(QUESTION, answers=()), replace(QUESTION, has_evidence=False)]
    whole, searched, unrun = environment.execute(examples, [Episode(QUESTION.question, CHAIN)] * 3)
    assert whole.steps[1].answer and not searched.steps[1].answer and not unrun.steps


@pytest.mark.parametrize(("terms", "run"), [([Structure(), Answer()], 2), ([Answer()], 8)])
def test_execution_is_rationed_only_where_plan_terms_can_stand_in(opened, terms, run):
    environment, _ = opened(*terms)
    examples = [example for example in (replace(QUESTION) for _ in range(4)) for _ in range(2)]
    episodes = environment.execute(examples, [Episode(QUESTION.question, CHAIN)] * 8, share=0.25)
    answered = [rollout.score.terms["Answer"] is not None for rollout in environment.rollouts(examples, episodes)]
    assert answered == [bool(episode.steps) for episode in episodes] == [True] * run + [False] * (8 - run)


def test_gold_rank_is_the_mean_reciprocal_of_each_supports_best_rank(opened):
    plans = [CHAIN, Plan(CHAIN.steps[:1]), Plan(("Where is Emma set?",)), None]
    located = replace(QUESTION, support_ids=(frozenset({FILM.id}), frozenset({IVAN.id})))
    scores = opened(GoldRank())[0].score_plans([located] * 4, [Episode(QUESTION.question, plan) for plan in plans])
    assert [score.total for score in scores] == [(1 + 1 / 2) / 2, 1 / 2, 0, 0]  # The decoy comes before Ivan's page.


def test_answer_gain_is_the_rise_of_the_executors_own_log_likelihood(opened, engine, executor_settings):  # noqa: F811
    environment, _ = opened(AnswerGain())
    example = Example("1", "Who directed Solaris?", ("Ivan",))
    plans = [Episode(example.question, plan) for plan in (Plan((example.question, "Where is Emma set?")), None)]
    episodes = environment.execute([example] * 2, plans)
    prompts = executor_settings.prompts
    read = [prompts.answer.format(step=example.question, passages=f"Solaris: {FILM.text}")]
    before, after = (
        sum(reply.turn.logprobs)
        for reply in engine.score([prompts.closed_book.format(step=example.question), *read], ["Ivan"] * 2)
    )
    (first, second), () = environment.score_steps([example] * 2, episodes)
    assert first["AnswerGain"] == pytest.approx(after - before, abs=1e-3) and not math.isclose(after, before)
    totals = [rollout.score.total for rollout in environment.rollouts([example] * 2, episodes)]
    assert totals == pytest.approx([first["AnswerGain"] + second["AnswerGain"], 0], abs=1e-3)


@pytest.mark.parametrize("term", [GoldRank, AnswerGain])
def test_the_terms_with_a_context_are_short_and_use_public_names_alone(term):
    lines = inspect.getsource(inspect.getmodule(term)).splitlines()
    assert len(lines) < 30 and {line.split()[1] for line in lines if line.startswith("from apex")} == {"apex.core"}


def test_a_term_gets_only_the_parts_that_it_declares(opened):
    class Undeclared:
        needs = frozenset({Need.RETRIEVER})

        def score(self, examples, episodes, context):
            return [len(reply) for reply in context.executor.generate(["Who?"])]

    with pytest.raises(InputError, match="add Need.EXECUTOR"):
        opened(Undeclared())[0].score_plans([QUESTION], [Episode(QUESTION.question, CHAIN)])


def test_a_ranking_takes_each_searchs_best_first_and_is_filled_with_further_hits(retriever):  # noqa: F811
    declined, found = Round("Where was Ivan born?", (DECOY,)), Round("Ivan native", (IVAN,))
    steps = StepResult(1, "", "", (declined, found)), StepResult(2, "", "", (Round("Solaris", (FILM, BOOK)),))
    single = StepResult(1, "", "", (declined,))
    episodes = [Episode("Q?", None, steps=steps), Episode("Q?", None, steps=(single,)), Episode("Q?", None)]
    planned, filled, closed_book = rankings(episodes, retriever)
    assert planned == [IVAN, FILM, DECOY, BOOK] and closed_book == []
    assert filled == [hit.passage for hit in retriever.search([declined.query], 5)[0]] and len(filled) == 3
    assert recalls(QUESTION, planned) == {"recall_at_2": 1, "recall_at_5": 1}
    assert recalls(QUESTION, filled) == {"recall_at_2": 0.5, "recall_at_5": 1}


def test_validation_can_answer_under_a_reward_that_needs_no_answer(opened):
    environment, _ = opened(Structure())
    environment.answers_val = True
    trained, validated = (
        environment.execute([QUESTION], [Episode(QUESTION.question, CHAIN)], training=training)[0]
        for training in (True, False)
    )
    assert not trained.steps and len(validated.steps) == 2 and validated.answer


def test_a_plan_that_ends_in_several_steps_is_composed_though_others_are_not(opened):
    environment, _ = opened(Answer())
    environment.compose = False
    look_ups = Plan(("Who directed Solaris?", "Where is Emma set?"))
    chain, apart = environment.execute([QUESTION] * 2, [Episode(QUESTION.question, plan) for plan in (CHAIN, look_ups)])
    assert not chain.own_passages and chain.answer == chain.steps[-1].answer
    assert apart.own_passages
