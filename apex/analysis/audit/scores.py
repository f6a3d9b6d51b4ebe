"""Makes each question's right and wrong plans, and compares what a reward pays for them."""

from collections.abc import Callable, Mapping, Sequence
from math import fsum
from pathlib import Path
from random import Random
from statistics import fmean
from typing import Any

from apex.analysis.audit.damage import DAMAGES, Case, reordered
from apex.analysis.audit.wording import Templates, reworded
from apex.core import Episode, Example, Plan
from apex.core.data import MAX_QUESTION
from apex.core.errors import require
from apex.core.groups import step_keys
from apex.core.hashing import derive_seed
from apex.io.reading import read_by_id
from apex.rl.environment import PlanEnvironment

SCHEME = "(scheme)"
HARMLESS = ("reworded", "reordered")
Variants = dict[str, dict[int, Plan]]
"""Changed plans, by the kind of change and then by the question's position."""
_STRANGERS = 32
_TIE = 1e-9


def read_rewordings(path: Path, examples: Sequence[Example], encoding: str | None = None) -> dict[str, Plan]:
    """Read reworded plans by id. Each line has `id`, and a right plan in other words as `plan`."""
    known, plans = {example.id for example in examples}, {}
    for key, record in read_by_id(path, {"plan"}, encoding):
        steps = record.texts("plan")
        if key not in known:
            raise record.error(
                "id", f"is {key!r}, and no audited question with a gold plan has that id; fix or remove it"
            )
        if not steps or not all(steps):
            raise record.error("plan", "must be a list of steps, none of them empty")
        if max(map(len, steps)) > MAX_QUESTION:
            raise record.error("plan", f"has a step of over {MAX_QUESTION:,} characters; shorten it")
        plans[key] = Plan(tuple(steps))
    require(plans, f"{path}:1: holds no plan; write a line of `id` and `plan` for each question")
    return plans


def variants(examples: Sequence[Example], rewordings: Templates | Mapping[str, Plan], seed: int = 0) -> Variants:
    """Return the gold plans, and each harmless and damaging change to them. Given rewordings must cover them all."""
    found: Variants = {kind: {} for kind in ("gold", *HARMLESS, *DAMAGES)}
    keys = list(map(step_keys, examples))
    for i, example in enumerate(examples):
        if not (gold := example.plan):
            continue
        random = Random(derive_seed(seed, example.id))
        drawn = [
            j for j in random.sample(range(len(examples)), min(len(examples), _STRANGERS)) if not keys[i] & keys[j]
        ]
        case = Case(example.question, gold, [plan for j in drawn if (plan := examples[j].plan)], random)
        for kind, change in (DAMAGES | {"reordered": reordered}).items():
            if plan := change(case):
                found[kind][i] = plan
        found["gold"][i] = gold
        if isinstance(rewordings, str):
            found["reworded"][i] = Plan(tuple(reworded(step, rewordings, random) for step in gold.steps))
        else:
            found["reworded"][i] = rewordings[example.id]
    return found


def audit(
    environment: PlanEnvironment,
    examples: Sequence[Example],
    plans: Variants,
    report: Callable[[int, int, str], None] | None = None,
) -> dict[str, Any]:
    """Compare the reward of each damaged plan with the reworded plan's, and of each harmless change with the gold's.

    The plans are scored as training scores them, with the weights of step 0.
    """
    reward = environment.reward
    earned: dict[str, dict[int, dict[str, float]]] = {}
    for done, (kind, changed) in enumerate(plans.items(), 1):
        asked = [examples[i] for i in changed]
        episodes = [Episode(examples[i].question, plan, "\n".join(plan.steps)) for i, plan in changed.items()]
        earned[kind] = {
            i: {name: value for name, value in score.terms.items() if value is not None} | {SCHEME: score.total}
            for i, score in zip(changed, environment.score_plans(asked, episodes), strict=True)
        }
        if report:
            report(done, len(plans), kind)
    names = [name for name in reward.weights(0, 1) if any(name in terms for terms in earned["gold"].values())]
    rows = {}
    for kind in (*HARMLESS, *DAMAGES):
        right = earned["gold" if kind in HARMLESS else "reworded"]
        figures = {
            name: _figures([(terms[name], right[i][name]) for i, terms in earned[kind].items() if name in terms])
            for name in (*names, SCHEME)
        }
        rows[kind] = {
            "n": len(earned[kind]),
            "harmless": kind in HARMLESS,
            "scheme": figures.pop(SCHEME),
            "terms": figures,
        }
    left_out = [name for name in reward.weights(0, 1) if name not in names]
    return {"n": len(plans["gold"]), "terms": names, "left_out": left_out, "changes": rows}


def _figures(pairs: Sequence[tuple[float, float]]) -> dict[str, float | None]:
    """Return the share of the right plans' reward that the changed plans keep, and how often the right plan wins.

    The share is a ratio of sums: a mean of ratios would be ruled by questions whose right plan earns next to nothing.
    """
    whole = fsum(right for _, right in pairs)
    return {
        "kept": fsum(changed for changed, _ in pairs) / whole if whole > 0 else None,
        "right_wins": fmean(right > changed + _TIE for changed, right in pairs) if pairs else None,
    }
