"""The Gymnasium and RLlib faces, and the search controller."""

import json
import random

import pytest
from conftest import apex, continuing, read_lines
from gymnasium.utils.env_checker import check_env
from support.executor import DECOY, EXAMPLE, IVAN, PLAN, engine, pool, retriever  # noqa: F401

from apex.agents import SearchExecutor
from apex.agents.controller import FixedRule, LearnedController
from apex.core import Task
from apex.core.control import Move, Outcome, Signals
from apex.runs import local_ray
from apex.training.outcomes import explore, follow
from apex.training.trajectories import gold_tasks
from envs import SearchEnvironment
from envs.gym_env import ANSWER, ASK, SearchGym


@pytest.fixture(scope="module")
def ray():
    with local_ray():
        yield


def always(move):
    return LearnedController([([[0.0] * len(Signals._fields)] * 3, [float(each == move) for each in Move])])


def test_the_gymnasium_face_passes_its_check_and_pays_f1_less_searches(pool):  # noqa: F811
    env = SearchGym(SearchEnvironment(pool), [EXAMPLE], search_cost=0.1)
    check_env(env, skip_render_check=True)
    assert env.reset(seed=0)[0] == EXAMPLE.question
    seen = [env.step(action) for action in [*((ASK, step) for step in PLAN.steps), (ANSWER, "")]]
    assert [step[1] for step in seen] == pytest.approx([-0.1, -0.1, -0.2, 0, 1])
    assert "3. Where was Ivan born? Oslo" in seen[-1][0] and seen[-1][2:] == (True, False, {"answer": "yes"})


def test_the_two_agents_are_paid_apart(ray, retriever, default_reward):  # noqa: F811
    from ray.rllib.utils.pre_checks.env import check_multiagent_environments

    from envs.multi_agent import ANSWER, SEARCH, PlanAndSearch

    env = PlanAndSearch([EXAMPLE], retriever, default_reward, passages=1)
    check_multiagent_environments(env)

    def paid(plan, *moves):
        env.reset()
        turns = [env.step({"planner": plan}), *(env.step({"executor": move}) for move in moves)]
        assert turns[-1][2]["__all__"]
        return [sum(turn[1].get(agent, 0) for turn in turns) for agent in ("planner", "executor")]

    good, right = "\n".join(PLAN.steps), [(ANSWER, step.answer) for step in EXAMPLE.steps]
    best = paid(good, *right)
    assert best[0] > 0 and best[1] == 4 and paid(good, *[(ANSWER, "x")] * 4) == [best[0], 0]
    assert paid(good, (SEARCH, "Ivan"), *[(ANSWER, "Ivan")] * 4)[1] == pytest.approx(0.95)
    assert paid("Who?\n" * 4, *right)[0] < best[0] / 4 and paid("") == [0, 0]


def test_the_recorded_outcomes_are_what_the_executor_does(engine, retriever, executor_settings):  # noqa: F811
    task = Task("Where was Ivan born?", EXAMPLE.question)
    (wide,) = SearchExecutor(engine, executor_settings, always(Move.WIDER)).search([task], retriever)
    assert wide.rounds[0].passages == (DECOY,) and IVAN in wide.rounds[1].passages and len(wide.rounds[1].passages) > 1
    golds = [gold for gold in gold_tasks([EXAMPLE]) if gold.evidence]
    trees = explore(SearchExecutor(engine, executor_settings), golds, retriever)
    for controller in (FixedRule(), *map(always, Move)):
        replies = SearchExecutor(engine, executor_settings, controller).search([g.task for g in golds], retriever)
        right = sum(reply.answer == gold.answer for reply, gold in zip(replies, golds, strict=True))
        expected = {"f1": right / 3, "searches": sum(reply.cost.searches for reply in replies) / 3}
        assert {key: follow(controller, trees, 0)[key] for key in expected} == pytest.approx(expected)


def test_ppo_learns_when_to_accept_search_again_and_search_wider(ray):
    from apex.cluster.ppo import train_controller

    def tree(best, noise):
        signals = Signals(best == Move.AGAIN, noise, noise, best == Move.ACCEPT, noise, 0, 0, 0.5)
        after = {move: Outcome(signals, float(best in (move, Move.ACCEPT)), {}) for move in (Move.AGAIN, Move.WIDER)}
        return Outcome(signals, float(best == Move.ACCEPT), after)

    trees = [tree(best, random.Random(n).random()) for n, best in enumerate(list(Move) * 10)]
    learned = train_controller(trees, search_cost=0.3, iterations=6, learning_rate=0.01, seed=0, seen=lambda *_: None)
    assert learned.decide([each.signals for each in trees]) == list(Move) * 10


def test_a_run_trains_a_controller_and_its_executor_obeys_it(ray, recipe, run, tmp_path):
    quick = [
        *recipe,
        *continuing(run),
        "rl.steps=0",
        "data.single_hop=0",
        "controller=ppo",
        "controller.iterations=1",
        "controller.gold_steps=8",
    ]
    assert apex("train", *quick, f"out={tmp_path / 'run'}") == 0
    summary = json.loads((tmp_path / "run/manifest.json").read_text())["stages"]["controller"]["summary"]
    assert {"val", "val_fixed_rule"} < set(summary)
    always(Move.WIDER).save(tmp_path / "run/models/controller")
    for name, extra, widest in (("with", [], 3), ("without", ["controller=null"], 1)):
        assert apex("eval", f"run={tmp_path / 'run'}", "method=gold_plan", *extra, f"out={tmp_path / name}") == 0
        lines = read_lines(tmp_path / name / "predictions/eval/gold_plan.jsonl")
        assert max(len(r["passages"]) for line in lines for step in line["steps"] for r in step["rounds"]) == widest
