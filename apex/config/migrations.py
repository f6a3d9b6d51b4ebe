"""Reading the config of a run that an earlier release stored, as today's version would have written it.

This is the one shared module that names methods, and it names them only as text.
"""

import copy
from functools import reduce
from typing import Any

from apex.config.compose import WORLD, Values, flatten

MOVED = {
    "apex.agents.BestOfN": "apex.methods.pro_step.BestOfN",
    "apex.agents.CoRag": "apex.methods.corag.CoRag",
    "apex.agents.DecisionRank": "apex.methods.decision_rank.DecisionRank",
    "apex.agents.DeFt": "apex.methods.deft.DeFt",
    "apex.agents.GenerativeRank": "apex.methods.decision_rank.GenerativeRank",
    "apex.agents.RelevanceSieve": "apex.methods.deft.RelevanceSieve",
    "apex.agents.Replan": "apex.methods.replan.Replan",
    "apex.training.StoredPrm": "apex.methods.pro_step.StoredPrm",
}
"""Each class that a stored `_target_` may name, with the name that it has now."""
_SECTIONS = {
    "chains": ("apex.methods.corag.CoRagTraining", "WarmReader", "ChainSampling", "ReaderChainSft", "ChainSft"),
    "prm": ("apex.methods.pro_step.PrmTraining", "PrmSft", "PrmCheck"),
    "tree": ("apex.methods.pro_step.TreeSampling", "TreeSampling"),
    "dpo": ("apex.methods.pro_step.StepDpo", "StepDpo"),
    "replanner": ("apex.methods.replan.ReplannerSft", "ReplannerSft"),
    "decider": ("apex.methods.deft.DeciderSft", "DeciderSft"),
    "ranking": ("apex.methods.decision_rank.RankerTraining", "RankTeacherSft", "RankerSft", "RankerCheck"),
    "joint": ("apex.methods.joint.JointTraining", "JointWarmStart"),
    "controller": ("apex.runs.stages.ControllerPpo", "ControllerPpo"),
}
"""Each section that now brings its own stages: its `_target_`, and the classes that `stages` used to list for it."""
_AGENTS = {"joint": "apex.methods.joint.Joint", "pro_step": "apex.methods.pro_step.ProStep"}
PLANNER_STAGES = ("rl", "more_sft", "chain_sft", "dpo")
"""The stages that trained `models/planner` in 0.1.0, whose results do not say which of them did."""
_STAGES = "apex.runs.stages."
_PLAIN_CHAT: Values = {"system": "", "examples": [], "stop": [], "thinking": False, "template": {}}
_ADDED = {
    "planner.chat": _PLAIN_CHAT,
    "planner.parser": None,
    "executor.chat": _PLAIN_CHAT,
    "runtime.tensor_parallel": 1,
    "runtime.trim_checkpoints": False,
    "val.per_file": 0,
    "planner.one_step_plans": 0.0,
    "executor.compare": False,
    "executor.question_passages": 0,
    "executor.composer_questions": 0,
    "executor.prompts.pooled": "",
    "rl.compose": True,
    "rl.self_imitation": {"plans": 0, "weight": 3.0, "min_reward": 0.9},
    "rl.max_draws": 1,
    "rl.min_entropy": 0.0,
    "rl.step_credit": 0.0,
    "rl.advantage.step_credit": 0.0,
}
"""Each key that 0.1.0 lacked, with the value under which a run behaves as it did then."""
_ADDED_TO_THE_WORLD = {"data.single_hop": 0.0, "data.planned": 1.0}
_ADDED_AFTER_0_2 = {
    "rl.scale_by_batch": False,
    "rl.validate_answers": False,
    "rl.extensions": 0,
    "executor.keep_last": 0.0,
    "support_model": "MoritzLaurer/DeBERTa-v3-base-mnli-fever-anli",
}
"""Each key that 0.2.0 lacked, likewise."""


def migrated(stored: Values) -> Values:
    """Return a stored config in today's form. One that is in that form already is returned as it is."""
    values = stored if "loss" in stored["rl"] else _from_0_1(stored)
    if "scale_by_batch" not in values["rl"] and (values.get("stepwise") or values.get("joint")):
        values["rl"]["compose"] = True  # Up to 0.2.0, these policies composed whatever the key said.
    for key, value in _ADDED_AFTER_0_2.items():
        section, leaf = _holder(values, key)
        section.setdefault(leaf, copy.deepcopy(value))
    if values["data"]["_target_"] == "envs.datasets.Files":
        values["data"] = dict.fromkeys(("encoding", "max_train", "max_eval")) | values["data"]
    return values


def _from_0_1(stored: Values) -> Values:
    values = _renamed(stored, stored["replanner"]["prompt"])
    if (method := values["method"])["name"] in _AGENTS and method["agent"]["_target_"].startswith("apex.agents."):
        method["agent"]["_target_"] = _AGENTS[method["name"]]
    if semantic := (values["cache"] or {}).get("semantic"):
        values["cache"]["semantic"] = {"_target_": "apex.methods.deft.SemanticCache", "max_wrong": 0.05} | semantic
    rl = values["rl"]
    del rl["replay_tokens"]
    rl["advantage"] = _node("apex.training.group_advantages", rl, "baseline", "scale_advantages", "normalize_terms")
    rl["loss"] = _node("apex.training.clipped_loss", rl, "ratio", "clip", "clip_high")
    _give_sections_their_stages(values)
    for key, value in (_ADDED | (_ADDED_TO_THE_WORLD if values["data"]["_target_"] == WORLD else {})).items():
        section, leaf = _holder(values, key)
        section[leaf] = copy.deepcopy(value)
    return {name: node for name, node in values.items() if node or name in ("seed", "out")}


def _holder(values: Values, key: str) -> tuple[Values, str]:
    """Return the section that holds a dotted key, or an empty one, and the key's last part."""
    *parents, leaf = key.split(".")
    return reduce(lambda section, name: section.get(name) or {}, parents, values), leaf


def released_node(node: Any) -> Any:
    """Return an engine's or a retriever's node as 0.1.0 had it, for hashes that are stored."""
    if not isinstance(node, dict):
        return node
    kept = {k: released_node(v) for k, v in node.items() if k != "reasoning_tokens" and (k, v) != ("adopt", None)}
    return kept | ({"batch_tokens": 16384} if kept.get("batch_tokens", 0) is None else {})


def released_name(target: str) -> str:
    """Return the name that a class had in 0.1.0, for hashes that are stored."""
    return next((old for old, new in MOVED.items() if new == target), target)


def _renamed(value: Any, replanning_prompt: str) -> Any:
    if isinstance(value, list):
        return [_renamed(item, replanning_prompt) for item in value]
    if not isinstance(value, dict):
        return value
    node = {key: _renamed(inner, replanning_prompt) for key, inner in value.items()}
    if (target := str(node.get("_target_"))) in MOVED:
        node |= {"_target_": MOVED[target]} | ({"prompt": replanning_prompt} if target.endswith("Replan") else {})
    return node


def _node(target: str, section: Values, *keys: str) -> Values:
    return {"_target_": target} | {key: section[key] for key in keys}


def _give_sections_their_stages(values: Values) -> None:
    """Move each method's stages from `stages` to a `_target_` in its section.

    A section whose stages the run did not list, as in the folder of an `apex eval`, is dropped.
    """
    listed = {stage["_target_"].removeprefix(_STAGES) for stage in values["stages"]}
    values["joint"] = {} if values["credit"].pop("joint") else None
    if all(value != MOVED["apex.agents.Replan"] for _, value in flatten([values["method"], values["evaluation"]])):
        values["replanner"] = None
    for name, (target, *stages) in _SECTIONS.items():
        used = values[name] is not None and (name == "controller" or not listed.isdisjoint(stages))
        values[name] = {"_target_": target} | values[name] if used else None
    warm_start = {"_target_": _STAGES + ("StepwiseWarmStart" if values["stepwise"] else "WarmStart")}
    if sampling := values["chains"] or values["tree"]:
        warm_start["held_out"] = sampling["questions"]
    instead = dict.fromkeys(("WarmStart", "StepwiseWarmStart", "JointWarmStart"), warm_start)
    instead |= dict.fromkeys(("ChainSft", "StepDpo"), {"_target_": _STAGES + "PlannerRl"})

    def now(stage: Values) -> Values:
        return instead.get(stage["_target_"].removeprefix(_STAGES), stage)

    brought = {_STAGES + stage for _, *stages in _SECTIONS.values() for stage in stages}
    values |= {key: now(values[key]) for key in ("warm_start_stage", "planner_stage")}
    values["stages"] = [stage for stage in map(now, values["stages"]) if stage["_target_"] not in brought]
