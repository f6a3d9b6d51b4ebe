"""The stepwise planner and its loop, with a tiny model that knows a few chains by heart."""

import pytest
import torch
from conftest import indexed
from support.chains import ASTRAY, BORN, EXAMPLE, FILM, FIRST, LOST, PLAN, QUESTION, SECOND, chain_context, chain_engine
from support.planners import batch_of, rl_loop

from apex.agents import ChainPolicy, Stepwise
from apex.agents.chains import Chain
from apex.agents.choosing import choose
from apex.core import State, StepOptions
from apex.core.plan import fill, unfill
from apex.models import TorchEngine
from apex.models.logprobs import PlainScorer
from apex.rl.environment import PlanEnvironment
from apex.rl.settings import RlSettings
from apex.training import OptimizerSettings
from apex.training.gold_chains import gold_chain
from rewards import Answer, Scheme, Structure, Weighted


@pytest.fixture
def engine(tiny_folder):
    return chain_engine(tiny_folder("llama"))


@pytest.fixture
def context(engine, tmp_path):
    return chain_context(engine, indexed([FILM, BORN], tmp_path))


@pytest.mark.parametrize("family", ["llama", "gpt2", "t5", "bloom"])
def test_a_reply_is_scored_as_it_was_sampled_whatever_its_batch(tiny, family):
    engine, prompts = TorchEngine(tiny(family), batch_tokens=40), ["Who?", "Where was Redwood born?", "Who?"]
    scored = engine.score(prompts, ["Redwood", "in Millwall", "no"])
    with torch.no_grad():
        plain = PlainScorer()(engine.model, [reply.turn for reply in scored]).logprobs
    assert [value for reply in scored for value in reply.turn.logprobs] == pytest.approx(plain.tolist(), abs=1e-4)
    ((options, cost),) = choose(engine, prompts[:1], [["Redwood", "no"]])
    assert options == pytest.approx([scored[0].turn.logprobs[0], scored[2].turn.logprobs[0]], abs=1e-4)
    assert cost.calls == 1 and cost.tokens == len(scored[0].turn.prompt_ids) + 1


@pytest.mark.parametrize(
    ("text", "answers", "step"),
    [
        ("Where was Ann Lee born?", {1: "Ann", 2: "Ann Lee"}, "Where was #2 born?"),
        ("Is Anna near Ann?", {1: "Ann"}, "Is Anna near #1?"),
        ("What is 1 and C++ (x)?", {1: "C++ (x)", 2: "1", 3: ""}, "What is #2 and #1?"),
        ("Who is Bo?", {1: "Bo", 2: "Bo"}, "Who is #2?"),
    ],
)
def test_a_chain_is_read_as_a_plan_by_its_answers(text, answers, step):
    assert unfill(text, answers) == step and fill(step, answers) == text


def test_a_number_that_the_question_quotes_stays_text():
    state = State("What was the first #1 hit of the maker of Starborn?", gold_chain(EXAMPLE).steps[:1])
    text = "What was the first #1 hit of Redwood?"
    assert state.text_of(Chain(state, (FIRST,)).ask(text, StepOptions())) == text


def test_the_stepwise_planner_asks_until_it_knows_and_its_chain_is_a_plan(context):
    found, lost = Stepwise().answer([QUESTION, LOST], context)
    assert (found.plan, found.answer, len(found.turns)) == (PLAN, "Millwall", 4)
    assert found.cost.calls == 6 and found.cost.searches == 2
    assert [(step.text, step.failed) for step in lost.steps] == [(FIRST, False), (ASTRAY, True), (SECOND, False)]
    assert lost.plan.steps[2] == "Where was #1 born?" and lost.answer == "Millwall"


def test_every_turn_of_a_chain_gets_its_advantage_and_is_trained_as_sampled(context, engine):
    reward = Scheme({"structure": Weighted(Structure()), "answer": Weighted(Answer())})
    settings = RlSettings(OptimizerSettings(1e-3), questions=1, samples=8, temperature=1.8)
    policy = ChainPolicy(context.stepwise(), context.environment)
    batch, (group,) = batch_of(rl_loop(engine.model, policy, PlanEnvironment(reward, [EXAMPLE]), settings), 1)
    seen = list(zip(group.rollouts, group.advantages, strict=True))
    assert list(zip(batch.turns, batch.advantages, strict=True)) == [
        (turn, advantage) for rollout, advantage in seen for turn in rollout.episode.turns
    ]
    best, advantage = max(seen, key=lambda pair: pair[1])
    assert advantage > 0 and best.episode.plan == PLAN
    with torch.no_grad():
        own = PlainScorer()(engine.model, batch.turns, 1.8).logprobs
    assert own.tolist() == pytest.approx([value for turn in batch.turns for value in turn.logprobs], abs=1e-3)
