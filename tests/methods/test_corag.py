"""CoRAG: its decodings, its rejection sampling, and its recipe from end to end."""

from dataclasses import replace
from functools import partial
from itertools import count

import pytest
from conftest import indexed, read_lines, results, same_weights
from support.chains import (
    BORN,
    EXAMPLE,
    FILM,
    FIRST,
    LOST,
    PLAN,
    QUESTION,
    READING,
    SETTINGS,
    chain_context,
    chain_engine,
)
from support.recipes import ASKING, configured, idle, refusal, stages

from apex.agents import ExecutorSettings, StepwisePlanner
from apex.agents.chains import Chain, walk
from apex.core import Round, State, StepOptions, StepResult
from apex.methods.corag import CoRag
from apex.methods.corag.rejection import RejectionSettings, best_chains
from apex.methods.corag.stages import sub_answer_examples
from apex.training.gold_chains import gold_chain, prefix


@pytest.fixture
def engine(tiny_folder):
    return chain_engine(tiny_folder("llama"))


@pytest.fixture
def context(engine, tmp_path):
    return chain_context(engine, indexed([FILM, BORN], tmp_path))


def test_a_stop_bias_ends_a_chain_early_and_a_repeat_is_drawn_again_once(context):
    (early,) = CoRag(stop_bias=100).answer([QUESTION], context)
    assert len(early.steps) == 1
    stepwise = context.stepwise()
    never = partial(stepwise.stops, bias=-100)
    (chain,) = walk([Chain(State(QUESTION))], partial(stepwise.propose, seeds=count()), never, context.environment, 4)
    assert (chain.end, chain.asked, len(chain.turns)) == ("stuck", PLAN.steps, 4)


def test_corags_decodings_agree_here_and_pay_for_all_that_they_try(context):
    episodes = [CoRag(decoding).answer([QUESTION, LOST], context)[0] for decoding in ("greedy", "best_of_n", "tree")]
    assert [(episode.plan, episode.answer) for episode in episodes] == [(PLAN, "Millwall")] * 3
    greedy, best_of_4, tree = (episode.cost for episode in episodes)
    assert (greedy.calls, greedy.searches) == (7, 3)
    assert (best_of_4.calls, best_of_4.searches) == (4 * (6 + 1) + 1, 4 * 2 + 1)
    assert tree.calls == greedy.calls + 2 * 3  # Its four draws are alike, so there is nothing to roll out.


@pytest.mark.parametrize("decoding", ["best_of_n", "tree"])
def test_a_search_over_wild_draws_keeps_the_chain_that_doubts_least(context, decoding):
    (episode,) = CoRag(decoding, temperature=2.5, rollout_steps=1).answer([QUESTION], context)
    chains = [Chain(state) for state in (State(QUESTION, episode.steps), gold_chain(EXAMPLE))]
    (kept, _), (greedy, _), (halfway, _) = context.stepwise().doubts([*chains, Chain(prefix(gold_chain(EXAMPLE), 1))])
    assert episode.cost.searches > 3 and kept < halfway
    assert decoding == "tree" or kept <= greedy + 1e-4  # A tree chooses step by step, and may end above that.


class Contrary(StepwisePlanner):
    def doubts(self, chains):
        return [(-doubt, cost) for doubt, cost in super().doubts(chains)]


@pytest.mark.parametrize("decoding", ["best_of_n", "tree"])
def test_a_search_leaves_the_greedy_chain_where_another_doubts_less(context, engine, decoding):
    contrary = replace(context, stepwise=partial(Contrary, engine, SETTINGS))
    (episode,) = CoRag(decoding, temperature=2.5, rollout_steps=0).answer([QUESTION], contrary)
    (kept, _), (greedy, _) = context.stepwise().doubts(
        [Chain(State(QUESTION, episode.steps)), Chain(gold_chain(EXAMPLE))]
    )
    assert kept > greedy + 0.1


def test_more_samples_never_keep_a_less_likely_chain(context):
    def kept(samples):
        settings = configured(
            RejectionSettings, "corag", "chains", samples=samples, wave=1, max_steps=2, temperature=1.2
        )
        return best_chains([(QUESTION, ("Nowhere",))] * 8, context.stepwise(), context.environment, settings, seed=0)

    gains = [more.likelihood - one.likelihood for one, more in zip(kept(1), kept(5), strict=True) if one]
    assert min(gains) >= 0 < max(gains)


def test_a_sub_answer_is_taught_from_all_that_the_reader_saw(engine):
    step = StepResult(1, FIRST, "Redwood", (Round(FIRST, (FILM,)), Round("again", (BORN,))))
    (shown,) = sub_answer_examples(
        [(EXAMPLE, step)], StepOptions(may_decline=True), ExecutorSettings(READING, 1, 2), engine
    )
    assert (shown.prompt, shown.target) == (f"read {FILM.text}\n{BORN.text} {FIRST}", "Redwood")


def test_rejection_sampling_finds_the_chain_from_the_answer_alone(context):
    known = [(QUESTION, ("Millwall",)), (QUESTION, ("Nowhere",))]
    found, missed = best_chains(
        known,
        context.stepwise(),
        context.environment,
        configured(RejectionSettings, "corag", "chains", samples=8),
        seed=0,
    )
    assert found.reached and found.state.facts == gold_chain(EXAMPLE).facts and found.best_prefix == 2
    assert not missed.reached and missed.likelihood < found.likelihood


def test_corag_samples_on_unseen_questions_trains_both_models_and_plots_its_decodings(train):
    chains = ("questions=4", "samples=2", "reached_only=false", "sub_answers=1")
    out = train("corag", *ASKING, *(f"chains.{key}" for key in chains))
    rows, done = results(out)["sets"]["eval"]["rows"], stages(out)
    assert {"single_shot", "warm_start", "corag", "corag_best_of_4", "corag_tree"} <= rows.keys()
    assert rows["corag_best_of_4"]["tokens"] > rows["corag"]["tokens"] > 0
    assert (done["warm_start"]["questions"], len(read_lines(out / "chains.jsonl"))) == (12, 4)
    for before, after in (("warm_start", "planner"), ("warm_reader", "executor")):
        assert not same_weights(out / "models" / before, out / "models" / after)
    assert "F1 against tokens spent" in (out / "report.html").read_text()


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("method=corag", "train with experiment=corag"),
        ("experiment=corag algorithm=more_sft", "chains replaces the stage rl"),
        ("experiment=corag chains.samples=0", "chains.samples must be above 0"),
        ("experiment=corag method.agent.decoding=beam", "method.agent.decoding is 'beam'"),
    ],
)
def test_a_recipe_that_lacks_its_parts_is_refused_before_anything_is_written(overrides, message, tmp_path, capsys):
    assert message in refusal(overrides, tmp_path, capsys)


@pytest.mark.parametrize(
    ("overrides", "warned"),
    [
        ("experiment=corag rl.tuning.lora_rank=4 reward=outcome", ["rl.tuning.lora_rank", "reward"]),
    ],
)
def test_an_override_that_the_recipe_does_not_train_by_is_named(overrides, warned):
    assert idle(overrides) == warned
