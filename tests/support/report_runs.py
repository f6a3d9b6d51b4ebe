"""Runs for the report's tests, built without training. Their advantages come from RL's own code."""

from dataclasses import replace
from random import Random

from apex.analysis.finished_run import Algorithm, FinishedRun, Term
from apex.analysis.predictions import prediction, rollout_record
from apex.config.compose import compose
from apex.config.schema import validate
from apex.config.targets import factory
from apex.core import Episode, Passage, Plan, Round, Score, StepResult, Turn
from apex.rl.advantages import with_advantages
from apex.rl.batch import make_batch
from apex.rl.records import Rollout
from apex.runs import facts

MARKUP = """</script><script>window.hit = 1</script><img src=x onerror="window.hit = 1"><!-- $x$ {{ 7*7 }}"""


def marked_up_run(examples, seed, right_from):
    """A run whose answers are right from a question on, and whose groups were mostly tied."""

    def line(number, example, right):
        hay = "needle in hay" if number == 3 else "hay in needle" * (number == 4)
        found = Round(MARKUP, (Passage("p", MARKUP, f"{MARKUP} {hay}"),))
        steps = tuple(StepResult(k, text, MARKUP, (found,)) for k, text in enumerate(example.plan.steps, 1))
        episode = Episode(example.question, example.plan, steps=steps, answer=example.answers[0] if right else MARKUP)
        episode = Episode(example.question, None, MARKUP) if number == 1 and not right else episode
        faults = [] if right else ["reader"] if number else ["retriever", "reader"]
        judged = {"group": number, "blame": next(iter(faults), None), "faults": faults}
        judged |= {"fault_reasons": [{"culprit": c, "step": k, "reason": MARKUP} for k, c in enumerate(faults, 1)]}
        judged |= {"missing_passages": [{"id": "m", "title": "Lost", "text": MARKUP}] * (number == 0)}
        judged |= {"gold_plan": ["Who owns the zeppelin?"]} if number == 5 else {}
        return prediction(example, episode) | judged | {"step_rewards": [{MARKUP: 0.25}] * len(steps)}

    def rollout(step, length, mean):
        scores = {"reward": length - 1, "terms": {MARKUP: length - 1}, "advantage": length - mean}
        asked = {"step": step, "id": "q", "question": MARKUP, "gold": [MARKUP], "gold_plan": [MARKUP]}
        return asked | {"plan": [MARKUP] * length, "answer": MARKUP, "steps": []} | scores

    logged = {"stage": "rl", "seconds": 1, "groups": 20, "tied_groups": 0.9, "format_rate": 1, "entropy": 1}
    logged |= {f"left_out/{MARKUP}": 18, "reward": 0.1}
    metrics = [logged | {"step": s, f"reward/{MARKUP}": s * seed, f"weight/{MARKUP}": 1 / s} for s in range(1, 6)]
    lines = [line(number, example, number >= right_from) for number, example in enumerate(examples)]
    groups = {1: (1, 1, 2), 5: (1, 2, 2)}
    return FinishedRun(
        "run",
        seed,
        "planner",
        {MARKUP: {"planner": lines}},
        metrics,
        facts={"Command": MARKUP},
        warnings=[MARKUP],
        rollouts=[rollout(step, length, sum(group) / 3) for step, group in groups.items() for length in group],
        terms={MARKUP: Term({"_target_": MARKUP}, description=MARKUP)},
        algorithm=Algorithm(MARKUP, 3, steps=2),
    )


def answered(examples, right):
    """Predictions that follow the gold plans, of which the first few are right."""
    episodes = (Episode(e.question, e.plan, answer=e.answers[0] * (n < right)) for n, e in enumerate(examples))
    return [prediction(*pair) | {"group": n} for n, pair in enumerate(zip(examples, episodes, strict=True))]


def sampled_run(examples, overrides=(), steps=2, right=6, spread=1.0):
    """A run under these overrides with random rewards. Terms of the plan score one of a step's two questions."""
    values = compose([*overrides, "rl.samples=4"])
    settings, random = validate(values).rl, Random(0)
    advantage = factory("rl.advantage", settings.advantage, positional=1).bound()
    terms = facts.terms(values, {"stages": {}})

    def rollout(example, weights, has_gold_plan):
        scored = [name for name in terms if has_gold_plan or name not in ("plan_quality", "subgoal")]
        values = dict.fromkeys(terms) | {name: 0.5 + spread * (random.random() - 0.5) for name in scored}
        score = Score(sum(weights[name] * values[name] for name in scored), values)
        plan = Plan(example.plan.steps[: random.randint(1, 2)])
        tokens = [None, *(position for position in range(len(plan)) for _ in range(random.randint(1, 4)))]
        turn = Turn("planner", (1,), (1,) * len(tokens), (-0.5,) * len(tokens))
        step_scores = [{name: random.random() for name in scored[:2]} for _ in plan.steps]
        return Rollout(example, Episode(example.question, plan, turns=(turn,)), score, weights, step_scores, tokens)

    metrics, lines = [], []
    for step in range(1, steps + 1):
        weights = {name: term.weight / (step if term.schedule else 1) for name, term in terms.items()}
        drawn = [examples[step % len(examples)]] * 4 + [replace(examples[0], id=f"other {step}")] * 4
        rollouts = [rollout(example, weights, place < 4) for place, example in enumerate(drawn)]
        groups, batch = make_batch(step, with_advantages(rollouts, 4, advantage), (), 1.0, 8, settings)
        on_val = {"val_score": sum(term.weight for term in terms.values()), "val_f1": 0.5}
        on_val |= {f"val_reward/{name}": 1.0 for name in terms}
        metrics.append({"stage": "rl", "step": step, "seconds": 1, **batch.metrics, **on_val})
        pairs = (pair for group in groups for pair in zip(group.rollouts, group.advantages, strict=True))
        lines += [{"step": step} | rollout_record(*pair) for pair in pairs]
    rows = {"planner": answered(examples, right), "warm_start": answered(examples, 2)}
    algorithm = facts.algorithm(values["rl"])
    return FinishedRun("run", 0, "planner", {"eval": rows}, metrics, rollouts=lines, terms=terms, algorithm=algorithm)
