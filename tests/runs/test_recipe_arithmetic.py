"""Every recipe's stages add up at full size: each reaches its learning rate, and each prompt fits its engine."""

import math
from functools import cache

import pytest

from apex.config.compose import CONF, WORLD, compose
from apex.config.schema import validate
from apex.training import OptimizerSettings
from apex.training.optimizer import Optimizer

RECIPES = [path.stem for path in sorted((CONF / "experiment").glob("*.yaml"))]
GPU_RECIPES = [name for name in RECIPES if name == "qwen" or name.endswith("b")]
MUSIQUE_QUESTIONS = 19_938
FILE_QUESTIONS = 350
"""The fewest that the recipes for a user's files have been run with. `mix_cpu` takes four such files."""
STEPS_PER_PLAN = 2
FRAME_TOKENS = 256
"""A prompt's chat template, instruction and question."""
LEAST_STEPS = 10


@cache
def recipe(name, *overrides):
    takes_files = name in ("2wiki_cpu", "hotpotqa_cpu", "mix_cpu", "musique_cpu", "real_cpu")
    given = ["data.train=a", "data.eval=b", "planner.model=m"] if takes_files else []
    return compose([*([f"experiment={name}"] if name else []), *given, *overrides])


def questions(values):
    """Return the number of training questions, and of those with a gold plan."""
    data = values["data"]
    if data["_target_"] == WORLD:
        return data["train_size"], data["train_size"] * data["planned"]
    if data["max_train"]:
        return (data["max_train"] * len(data["train"]),) * 2
    count = MUSIQUE_QUESTIONS - values["val"]["max_questions"] if "MuSiQue" in data["train"] else FILE_QUESTIONS
    return (count * (4 if values["name"] == "mix_cpu" else 1),) * 2


def stages(values):
    """Return each training stage's settings, with a low estimate of its number of steps."""
    (count, planned), planner, executor = questions(values), values["planner"], values["executor"]

    def offline(settings, items):
        return settings, math.ceil(settings["epochs"] * items / settings["batch_size"])

    def sft(settings, items):
        return offline({"batch_size": 8} | settings, items * settings.get("share", 1))

    held_out = values["warm_start_stage"].get("held_out", 0)
    found = {
        "warm_start": sft(planner["sft"], planned - held_out),
        "executor": sft(executor["sft"], planned * STEPS_PER_PLAN),
        "rl": (values["rl"], values["rl"]["steps"]),
    }
    if executor["compose"] and executor["question_passages"] and executor["composer_questions"]:
        once = executor["sft"] | {"epochs": min(executor["sft"]["epochs"], 1)}
        found["composer"] = offline(once, 1.5 * min(executor["composer_questions"], count))  # With steps mixed in.
    if tree := values.get("tree"):
        found["dpo"] = offline(values["dpo"], tree["questions"] * tree["solved_share"])
    if chains := values.get("chains"):
        found["chains"] = sft(chains["sft"], chains["questions"])
        found["chain_reader"] = sft(chains["reader_sft"], chains["questions"] * STEPS_PER_PLAN * chains["sub_answers"])
    sections = {name: values.get(name) for name in ("prm", "decider", "replanner")}
    sections |= {name: (values.get("ranking") or {}).get(name) for name in ("teacher", "student")}
    found |= {name: sft(node["sft"], (planned - held_out) * STEPS_PER_PLAN) for name, node in sections.items() if node}
    return {name: (settings, steps) for name, (settings, steps) in found.items() if steps}


def faults(values, model):
    """Return the stages that end too soon, or whose schedule never gives them half of their learning rate."""
    found = {}
    for name, (settings, steps) in stages(values).items():
        own = OptimizerSettings(**settings["optimizer"])
        optimizer = Optimizer(model, own, steps if settings["decay"] else math.inf)
        peak = max(optimizer.apply(step)["learning_rate"] for step in range(1, min(steps, own.warmup_steps + 1) + 1))
        if steps < LEAST_STEPS or peak < own.learning_rate / 2:
            found[name] = steps, peak
    return found


def longest_prompt(config):
    """Return the tokens of the longest prompt with its reply, where every passage and answer is at its limit."""
    planner, executor = config.planner, config.executor
    plan = config.stepwise.max_steps * config.stepwise.max_new_tokens if config.stepwise else planner.max_new_tokens
    facts = plan + planner.max_steps * executor.max_new_tokens
    pooled = executor.question_passages + planner.max_steps if executor.pools else 0
    passages = max(pooled, executor.single_shot_passages, executor.passages * executor.wider + 1)
    return FRAME_TOKENS + passages * (executor.max_passage_tokens + 1) + facts + executor.max_new_tokens


@pytest.mark.parametrize("name", ["", *(name for name in RECIPES if name != "smoke")])
def test_every_stage_trains_long_enough_to_reach_its_rate(name, tiny):
    values = recipe(name)
    assert faults(values, tiny("gpt2")) == {}
    rl, count = values["rl"], questions(values)[0]
    assert rl["questions"] <= (rl["max_questions"] or count) <= count
    assert rl["validate_every"] <= rl["steps"] or not rl["steps"]
    batches = [settings.get("batch_size") or settings.get("questions", 8) for settings, _ in stages(values).values()]
    assert min(batches) >= values["runtime"]["train_workers"]


def test_a_composer_that_ends_within_its_warm_up_is_found(tiny):
    values = recipe("apex_7b", "executor.composer_questions=80")
    assert faults(values, tiny("gpt2")) == {"composer": (1, pytest.approx(5e-7, rel=0.1))}


@pytest.mark.parametrize("name", RECIPES)
def test_the_longest_prompt_fits_vllm(name):
    engine = recipe(name)["engine"]
    limit = engine.get("max_tokens") or recipe("", "engine=vllm")["engine"]["max_tokens"]
    assert longest_prompt(validate(recipe(name))) <= limit


def test_the_recipes_for_gpus_and_no_others_need_one():
    assert [name for name in RECIPES if recipe(name)["runtime"]["device"] == "cuda"] == GPU_RECIPES
