"""DeFT-RAG: its agent and sieve, the decision model, the semantic cache, and the recipe from end to end."""

# ruff: noqa: F811

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from conftest import apex, indexed, results
from safetensors.torch import load_file, save_file
from scipy.special import expit
from support.caching import (
    BIRTHPLACE,
    DIED,
    LIFE,
    ask,
    cached,  # noqa: F401
)
from support.caching import BORN as BIRTH
from support.chains import (
    ASTRAY,
    BORN,
    DECIDING,
    FILM,
    FIRST,
    LOST,
    PLAN,
    QUESTION,
    SETTINGS,
    chain_context,
    chain_engine,
)
from support.recipes import ASKING, idle, refusal, stages

from apex.agents import StepwisePlanner
from apex.agents.chains import look
from apex.agents.sieves import Sifted
from apex.core import Ask, Cost, Passage, Round, State, StepOptions, StepResult
from apex.core.evidence import EvidenceFinder
from apex.methods.deft import DeFt, RelevanceSieve
from apex.methods.deft.calibration import platt, quality
from apex.methods.deft.decider import Decider, DeciderPrompts
from apex.methods.deft.labels import DecisionLabels
from apex.methods.deft.semantic_cache import SemanticMatch
from apex.methods.deft.stage import WORDING
from apex.models import TorchEngine
from apex.training.gold_chains import gold_chain


@pytest.fixture
def engine(tiny_folder):
    return chain_engine(tiny_folder("llama"))


@pytest.fixture
def context(engine, tmp_path):
    Decider(engine, DeciderPrompts(**vars(DECIDING), max_passage_tokens=256), {}).save(tmp_path)
    plain = chain_context(engine, indexed([FILM, BORN], tmp_path), {"relevance": RelevanceSieve(engine, tmp_path)})
    return replace(plain, model={"decider": (engine, tmp_path)}.__getitem__)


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


def test_the_decision_model_counts_the_passages_that_it_cuts(tiny):
    engine, long, short = TorchEngine(tiny("llama")), Passage("9", "", "red " * 200), Passage("0", "", "red town")
    prompts = DeciderPrompts(*["{question}{passages}"] * 2, "{question}{facts}", "{first}{second}", 50)
    verdicts = Decider(engine, prompts, {}).relevant([("red", long), ("red", short)])
    assert [cost.cut_passages for _, cost in verdicts] == [1, 0]


def test_calibration_undoes_overconfidence():
    odds = (random := np.random.default_rng(0)).normal(0, 2, 4000)
    labels, boasted = random.random(4000) < expit(odds), 4 * odds + 3
    line = platt(boasted, labels)
    found = quality(boasted, labels, line)
    assert line == pytest.approx((0.25, -0.75), abs=0.08)
    assert found["calibration_error"] < 0.03 < 0.15 < found["raw_calibration_error"]
    assert np.isfinite(platt([-9, 9], [False, True])).all() and platt([1], [True]) == (1, 0)


def test_the_decision_models_labels_are_true(world, tiny, tmp_path):
    prompts = DeciderPrompts(
        "{question}|{passages}", "{question}|{passages}", "{question}|{facts}", "{first}|{second}", 256
    )
    examples = list(map(EvidenceFinder(world.corpus, world.train, True).locate, world.train))
    maker = DecisionLabels(prompts, tiny("t5").codec, WORDING, 0)
    found = maker.on_passages(examples, indexed(world.corpus, tmp_path), 2, 2) | maker.on_chains(examples)
    assert all({yes for _, yes in cases} == {True, False} for cases in found.values())
    evidence = {s.text: g.evidence for e in examples for s, g in zip(gold_chain(e).steps, e.steps, strict=True)}
    for prompt, yes in found["relevant"]:
        question, passage = prompt.split("|")
        assert yes == any(gold.text in passage for gold in evidence[question])
    whole = set(prompts.on_facts([(e.question, gold_chain(e).facts) for e in examples]))
    assert all(yes == (prompt in whole) for prompt, yes in found["enough"])
    opposed = [yes for prompt, yes in found["same"] if " born?" in prompt and " die?" in prompt]
    assert opposed and not any(opposed)


class Told:
    """A judge whose verdicts the test sets."""

    def __init__(self, *same):
        self.pairs = set(map(frozenset, same))

    def same(self, pairs):
        return [(0.81 if frozenset(pair) in self.pairs else 0.79, Cost(calls=1)) for pair in pairs]


@pytest.mark.parametrize("together", [True, False])
def test_only_the_judge_makes_a_semantic_hit_and_the_audit_counts_wrong_ones(cached, minilm, together):
    def run(name, *same):
        environment = cached(models=name, match=SemanticMatch(minilm, Told(*same)), audit=True)
        batches = [(BIRTH, DIED, BIRTHPLACE)] if together else [(BIRTH,), (DIED,), (BIRTHPLACE,)]
        return [step.reused for batch in batches for step in ask(environment, *batch)], environment.summary()

    reused, counts = run("good", (BIRTH, BIRTHPLACE))
    assert reused == ["", "", BIRTH] and counts["judge_calls"] == 3
    assert counts["semantic"] == {"hits": 1, "saved_calls": 1, "wrong": 0}
    reused, counts = run("bad", (BIRTH, DIED))
    assert reused == ["", BIRTH, ""] and counts["semantic"]["wrong"] == 1


class ByPlace:
    """A judge that is sure of a rewording, and nearly as sure that born is died."""

    def same(self, pairs):
        alike = [(a.split("Person")[1].split()[0] == b.split("Person")[1].split()[0], "die" in a + b) for a, b in pairs]
        return [(0.0 if not person else 0.9 if died else 0.99, Cost()) for person, died in alike]


@pytest.mark.parametrize(
    ("people", "expected"),
    [(50, {"threshold": 0.99, "hits": 50, "wrong": 0}), (20, {"threshold": None, "hits": 40, "wrong": 20})],
)
def test_calibration_raises_the_threshold_past_wrong_hits_or_gives_none_on_too_few(people, expected, minilm):
    asked = {
        "Where was Person{} born ?": "Leeds",
        "Person{} was born where ?": "Leeds",
        "Where did Person{} die ?": "Paris",
    }
    steps = [
        StepResult(1, text.format(n), answer, (Round("", (LIFE,)),))
        for n in range(people)
        for text, answer in asked.items()
    ]
    assert SemanticMatch(minilm, ByPlace(), nearest=150).calibrate(steps + steps[:3], 0.05) == expected


def test_deft_calibrates_its_decider_and_lends_it_to_another_runs_cache(train, run, tmp_path, capsys):
    sizes = ("decider.cases=6", "sieves.decider.depth=2", "sieves.decider.retry=3")
    out = train("deft", *ASKING, "decider.model={}", *sizes)
    found = results(out)
    assert max(stages(out)["decider"]["labels"].values()) == 6
    assert found["decider"].keys() == {"relevant", "suffices", "enough", "same"}
    assert {"single_shot", "deft"} <= found["sets"]["eval"]["rows"].keys() and found["sets"]["eval"]["cache"]["lookups"]
    cache = found["sets"]["eval"]["cache"]  # So small a val cannot show that semantic hits are safe.
    assert (out / "cache_calibration.json").is_file() and cache["calibration"]["threshold"] is None
    assert cache["semantic"]["hits"] == cache["judge_calls"] == 0
    assert apex("ask", out, "Who directed Starborn?") == 0 and "Answer:" in capsys.readouterr().out
    assert apex("eval", f"run={out}", "method=planner", f"out={tmp_path / 'no'}") == 2
    assert "asks step by step" in capsys.readouterr().err
    assert apex("eval", f"run={run}", "cache=semantic", f"out={tmp_path / 'no'}") == 2
    assert "cache.semantic.decider=RUN" in capsys.readouterr().err and not (tmp_path / "no").exists()

    def hits(name, source, *more):
        shared = ("cache=semantic", f"cache.semantic.decider={out}", "cache.semantic.threshold=1")
        options = (*shared, f"cache.path={tmp_path / 'shared'}", "method=gold_plan", "evaluation.blame=false", *more)
        assert apex("eval", f"run={source}", *options, f"out={tmp_path / name}") == 0
        return results(tmp_path / name)["sets"]["eval"]["cache"]["exact"]["hits"]

    own_models = hits("first", out)
    assert hits("again", out) > own_models
    tensors = load_file(weights := out / "models" / "executor" / "model.safetensors")
    save_file({name: 1.000001 * tensor for name, tensor in tensors.items()}, weights, {"format": "pt"})
    assert hits("other_weights", out) == own_models
    assert (
        apex("export", out, "--out", tmp_path / "models") == 0 and (tmp_path / "models/decider/decider.json").exists()
    )


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("experiment=deft decider=null cache=null", "trained with `decider`; train with experiment=deft"),
        ("experiment=deft method=stepwise", "taught `stop`"),
        ("experiment=deft method.agent.same=2", "method.agent.same is 2"),
        ("experiment=deft stepwise.prompts.next=x", "stepwise.prompts.next must contain"),
    ],
)
def test_a_recipe_that_lacks_its_parts_is_refused_before_anything_is_written(overrides, message, tmp_path, capsys):
    assert message in refusal(overrides, tmp_path, capsys)


@pytest.mark.parametrize(
    ("overrides", "warned"),
    [
        ("experiment=deft algorithm=dapo", ["algorithm"]),
        ("experiment=deft algorithm=dapo rl.steps=2", []),
    ],
)
def test_an_override_that_the_recipe_does_not_train_by_is_named(overrides, warned):
    assert idle(overrides) == warned
