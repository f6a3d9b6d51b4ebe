"""The stepwise loop and the methods over it. A tiny model is taught a few chains by heart, so that it really plans."""

from dataclasses import replace
from functools import partial
from itertools import count
from types import SimpleNamespace

import pytest
import torch
from conftest import indexed

from apex.agents import (
    ChainPolicy,
    CoRag,
    Decider,
    DeciderPrompts,
    DeFt,
    ExecutorPrompts,
    ExecutorSettings,
    MethodContext,
    PlanFirst,
    Planner,
    PlannerSettings,
    RelevanceSieve,
    Replan,
    SearchExecutor,
    Stepwise,
    StepwisePlanner,
    StepwisePrompts,
    StepwiseSettings,
)
from apex.agents.chains import Chain, look, walk
from apex.agents.choosing import choose
from apex.agents.plan_format import PlanFormat
from apex.agents.sieves import Sifted
from apex.core import Ask, Episode, Example, GoldStep, Passage, Plan, Round, State, StepOptions, StepResult
from apex.core.plan import fill, unfill
from apex.methods.corag.rejection import RejectionSettings, best_chains
from apex.models import LanguageModel, TorchEngine
from apex.models.logprobs import PlainScorer
from apex.training import (
    Collector,
    Demonstration,
    GrpoSettings,
    OptimizerSettings,
    Problem,
    SftSettings,
    SftTrainer,
    fit,
)
from apex.training.gold_chains import gold_chain, prefix
from apex.training.stepwise_examples import gold_examples, replanning_examples, sub_answer_examples
from envs import InlinePool, SearchEnvironment
from rewards import Answer, Scheme, Structure, Weighted

FILM, BORN = Passage("1", "", "Redwood directed Starborn."), Passage("2", "", "Redwood was born in Millwall.")
QUESTION, FIRST, SECOND = "Home of the maker of Starborn?", "Who directed Starborn?", "Where was Redwood born?"
LOST, ASTRAY = "Town of the maker of Starborn?", "Who taught Redwood?"
PLAN = Plan((FIRST, "Where was #1 born?"))
STEPS = (GoldStep("Redwood", evidence=(FILM,)), GoldStep("Millwall", evidence=(BORN,)))
EXAMPLE = Example("1", QUESTION, ("Millwall",), PLAN, STEPS)
PROMPTS = StepwisePrompts(
    "next {question} {facts} {failed}",
    "stop {question} {facts}",
    "guess {question} {facts}",
    "answer {passages} {question} {facts}",
    "no {step}",
    "none",
)
SETTINGS = StepwiseSettings(PROMPTS, max_steps=4, max_new_tokens=16, passages=1)
READING = ExecutorPrompts(
    "{facts} {step}",
    "read {passages} {step}",
    "must {passages} {step}",
    "{step}",
    "{facts} {question}",
    "{step}",
    "none",
)
DECIDING = DeciderPrompts(
    "on {passages} {question}", "all {passages} {question}", "done {question} {facts}", "same {first} {second}"
)
REPLANNING = "again {question} {facts} {failed}"


def lessons():
    chain, steps = gold_chain(EXAMPLE), ((FILM, FIRST, "Redwood"), (BORN, SECOND, "Millwall"))
    lost, bearing = replace(chain, question=LOST), {(FILM, FIRST), (FILM, QUESTION), (BORN, SECOND)}
    pairs = [(form.format(passages=p.text, step=q), a) for p, q, a in steps for form in (READING.read, READING.answer)]
    pairs += [(READING.read.format(passages=p.text, step=ASTRAY), "none") for p in (FILM, BORN)]
    pairs += [(READING.answer.format(passages=p.text, step=ASTRAY), "Redwood") for p in (FILM, BORN)]
    pairs += [
        (DECIDING.relevant.format(passages=p.text, question=q), "yes" if (p, q) in bearing else "no")
        for p in (FILM, BORN)
        for q in (FIRST, SECOND, QUESTION, ASTRAY)
    ]
    pairs += zip(DECIDING.on_facts([(QUESTION, chain.facts[:1]), (QUESTION, chain.facts)]), ("no", "yes"), strict=True)
    pairs += [
        (DECIDING.suffices.format(passages=FILM.text, question=QUESTION), "no"),
        (DECIDING.suffices.format(passages=FILM.text, question=FIRST), "yes"),
        (DECIDING.same.format(first=FIRST, second=SECOND), "no"),
        (PROMPTS.render(PROMPTS.answer, chain, FILM.text), "Millwall"),
        (PROMPTS.render(PROMPTS.next, chain), SECOND),
        (PROMPTS.render(PROMPTS.next, prefix(lost, 0)), FIRST),
        (PROMPTS.render(PROMPTS.next, prefix(lost, 1)), ASTRAY),
        (PROMPTS.render(PROMPTS.next, prefix(lost, 1, ASTRAY)), SECOND),
        (PROMPTS.render(PROMPTS.stop, prefix(lost, 1)), "no"),
        (PROMPTS.render(PROMPTS.stop, lost), "yes"),
        (f"plan {QUESTION}", "\n".join(PLAN.steps)),
        (f"plan {LOST}", f"{FIRST}\nWho taught #1?\nWhere was #2 born?"),
        (REPLANNING.format(question=LOST, facts=f"{FIRST} Redwood.", failed=ASTRAY), SECOND),
    ]
    return [Demonstration(*pair) for pair in pairs] + gold_examples([EXAMPLE], PROMPTS, ["next", "stop", "guess"], 0, 0)


@pytest.fixture(scope="module")
def engine(tiny_folder):
    model, shown = LanguageModel.load(str(tiny_folder("llama")), "cpu"), lessons()
    settings = SftSettings(
        OptimizerSettings(8e-3, 10, micro_batch_tokens=4096), epochs=260, batch_size=len(shown), decay=True
    )
    trainer = SftTrainer(model, shown, shown, replace(settings, validations_per_epoch=0))
    fit(trainer, trainer.schedule)
    assert trainer.validate()["val_score"] == 1
    return TorchEngine(model)


@pytest.fixture
def context(engine, tmp_path):
    Decider(engine, DECIDING, {}).save(tmp_path)
    retriever, sieves = indexed([FILM, BORN], tmp_path), {"relevance": RelevanceSieve(engine, tmp_path)}
    settings = ExecutorSettings(READING, 1, 1, max_new_tokens=8, recall_from=0, compose=False)
    pool = InlinePool(partial(SearchExecutor, engine, settings, sieves=sieves.get), lambda: retriever)
    planner = Planner(engine, PlannerSettings("plan {question}", 48))
    return MethodContext(
        SearchEnvironment(pool),
        lambda: planner,
        stepwise=partial(StepwisePlanner, engine, SETTINGS),
        decider=partial(Decider.load, engine, tmp_path),
        replanner=lambda: (planner, REPLANNING),
    )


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
        settings = RejectionSettings(samples, wave=1, max_steps=2, temperature=1.2)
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
    found, missed = best_chains(known, context.stepwise(), context.environment, RejectionSettings(8), seed=0)
    assert found.reached and found.state.facts == gold_chain(EXAMPLE).facts and found.best_prefix == 2
    assert not missed.reached and missed.likelihood < found.likelihood


def test_deft_reads_only_relevant_passages_and_answers_at_once_where_they_suffice(context):
    sifted = replace(context, environment=Sifted(context.environment, "relevance"))
    hard, easy = DeFt().answer([QUESTION, FIRST], sifted)
    assert (hard.plan, hard.answer) == (PLAN, "Millwall")
    assert [step.passages for step in hard.steps] == [(FILM,), (BORN,)]
    assert (easy.plan.steps, easy.answer, easy.turns) == ((FIRST,), "Redwood", ())
    (capped,) = DeFt(enough=1).answer(
        [QUESTION],
        replace(sifted, stepwise=partial(StepwisePlanner, context.stepwise()._engine, replace(SETTINGS, max_steps=2))),
    )
    assert capped.answer == look([QUESTION], 1, sifted.environment, reads=True)[0].steps[0].answer


def test_deft_does_not_ask_what_the_judge_finds_the_same_as_an_answered_step(context):
    (episode,) = DeFt(same=0).answer([QUESTION], context)
    assert episode.plan.steps == (FIRST,)


def test_with_no_relevant_passage_the_sieve_searches_deeper_once_and_the_reader_is_not_asked(context):
    ask = Ask(1, ASTRAY, options=StepOptions(may_decline=True, sieve="relevance"))
    (state,) = context.environment.step([State(LOST)], [(ask,)])
    assert state.steps[0].failed and not state.steps[0].passages and not state.facts
    assert (state.cost.searches, state.cost.calls) == (2, 2)


@pytest.mark.parametrize(
    ("declines", "sieve", "answer"), [(True, "", ""), (False, "", "Redwood"), (False, "relevance", "")]
)
def test_a_reader_that_may_not_decline_fails_a_step_only_for_want_of_a_passage(context, declines, sieve, answer):
    sifted = replace(context, environment=Sifted(context.environment, sieve))
    (episode,) = DeFt(suffices=1, enough=1, same=1, reader_declines=declines).answer([LOST], sifted)
    step = episode.steps[1]
    assert (step.text, step.answer, step.failed) == (ASTRAY, answer, not answer)


def test_replanning_rewrites_the_rest_after_a_failure_and_otherwise_changes_nothing(context):
    planned, replanned = (method.answer([QUESTION, LOST], context) for method in (PlanFirst(), Replan()))
    assert replanned[0].steps == planned[0].steps and replanned[0].cost.calls == planned[0].cost.calls
    assert replanned[1].plan.steps == (FIRST, "Who taught #1?", "Where was #1 born?")
    assert replanned[1].answer == "Millwall" and replanned[1].steps[1].failed
    assert Replan(rewrites=0).answer([QUESTION, LOST], context)[1].steps == planned[1].steps


def test_a_rewrite_that_is_no_plan_asks_the_failed_step_again(context, engine):
    cut_off = Planner(engine, PlannerSettings("{question}", 1))
    (episode,) = Replan().answer([LOST], replace(context, replanner=lambda: (cut_off, REPLANNING)))
    assert episode.plan.steps == (FIRST, "Who taught #1?", "Who taught #1?", "Where was #3 born?")


def test_a_number_that_a_rewrite_quotes_stays_text(context):
    steps = ("What was the first #1 hit of Redwood?", "Where was #1 born?")
    quoting = SimpleNamespace(write=lambda prompts, questions: [Episode(q, Plan(steps)) for q in questions])
    (episode,) = Replan().answer([LOST], replace(context, replanner=lambda: (quoting, REPLANNING)))
    quoted, last = episode.steps[2:]
    assert (quoted.text, last.text) == (steps[0], f"Where was {quoted.answer} born?")


def test_the_replanner_is_shown_the_rest_of_the_plan_with_known_answers_filled_in(world):
    spelling = PlanFormat("\n", 6)
    for example, shown in zip(world.train, replanning_examples(world.train, REPLANNING, spelling, 0), strict=True):
        rest, chain = spelling.parse(shown.target, ""), gold_chain(example).steps
        answers = {number: step.answer for number, step in enumerate(chain[-len(rest) :], 1)}
        assert [fill(step, answers) for step in rest.steps] == [step.text for step in chain[-len(rest) :]]


def test_every_turn_of_a_chain_gets_its_advantage_and_is_trained_as_sampled(context, engine):
    reward = Scheme({"structure": Weighted(Structure()), "answer": Weighted(Answer())})
    settings, seen = GrpoSettings(OptimizerSettings(1e-3), questions=1, samples=8, temperature=1.8), []
    policy, problem = (
        ChainPolicy(context.stepwise(), context.environment),
        Problem([EXAMPLE], [], reward, context.environment),
    )
    batch = Collector(policy, problem, settings, on_rollouts=lambda _, rollouts: seen.extend(rollouts)).collect(1)
    assert list(zip(batch.turns, batch.advantages, strict=True)) == [
        (t, r.advantage) for r in seen for t in r.episode.turns
    ]
    best = max(seen, key=lambda rollout: rollout.advantage)
    assert best.advantage > 0 and best.episode.plan == PLAN
    with torch.no_grad():
        own = PlainScorer()(engine.model, batch.turns, 1.8).logprobs
    assert own.tolist() == pytest.approx([value for turn in batch.turns for value in turn.logprobs], abs=1e-3)
