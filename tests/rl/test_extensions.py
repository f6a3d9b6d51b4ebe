"""A group's best plan, tried with a further step."""

import math
from dataclasses import replace

import pytest
from support.recipes import refusal

from apex.agents import Planner, PlannerSettings
from apex.core import Episode, Example, Plan
from apex.models import TorchEngine
from apex.rl.environment import PlanEnvironment
from apex.rl.extensions import with_extensions
from rewards import Scheme, Structure, Weighted

CHAIN = ("Who wrote Emma?", "Where was #1 born?", "Which river is in #2?", "How long is #3?")


def test_only_an_extension_that_beats_the_best_plan_joins_its_group_in_the_place_of_the_worst():
    environment = PlanEnvironment(Scheme({"structure": Weighted(Structure())}))
    examples = [Example("", "Q?", (), Plan(CHAIN[:steps])) for steps in (3, 2, 2) for _ in range(3)]
    plans = [Plan(CHAIN[:steps]) if steps else None for steps in (2, 0, 1, 1, 2, 1, 0, 0, 0)]
    rollouts = environment.rollouts(examples, [Episode("Q?", plan) for plan in plans])

    def extend(episodes):
        return [replace(e, plan=Plan(CHAIN[: len(e.plan) + more])) for e in episodes for more in (2, 1)]

    found = with_extensions(rollouts, 3, extend, environment.rollouts)
    assert [len(rollout.episode.plan or ()) for rollout in found] == [2, 3, 1, 1, 2, 1, 0, 0, 0]


def test_an_extension_is_one_turn_that_has_a_line_break_where_the_plan_stopped(tiny):
    engine = TorchEngine(model := tiny("llama"))
    planner = Planner(engine, PlannerSettings("Steps: {question}", max_new_tokens=12))
    (first,) = engine.score([planner.prompt("Q?")], [CHAIN[0]])
    episode = Episode("Q?", Plan(CHAIN[:1]), CHAIN[0], (first.turn,))
    for longer in planner.extend([episode], 2, 1.0, 0):
        (turn,), kept = longer.turns, len(first.turn.ids) - 1
        assert turn.prompt_ids == first.turn.prompt_ids and len(turn.logprobs) == len(turn.ids) > kept + 1
        assert model.codec.tokenizer.decode(turn.ids[: kept + 1]) == f"{CHAIN[0]}\n" == longer.text[: len(CHAIN[0]) + 1]
        assert turn.logprobs[:kept] == first.turn.logprobs[:kept]
        assert sum(math.exp(own[kept]) for own in (turn.logprobs, first.turn.logprobs)) == pytest.approx(1)


def test_an_encoder_decoder_is_refused(tmp_path, capsys):
    assert "needs a causal model" in refusal("rl.extensions=1", tmp_path, capsys)
