"""Says in words what a run's reward is, and how its algorithm turns rewards into updates."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from apex.analysis.finished_run import Algorithm, FinishedRun, Term
from apex.analysis.trouble import Line, reward_terms, scored_share
from apex.core import Need

_PLANNED = (Need.GOLD_PLAN,)
_ANSWERED = (Need.ANSWER, Need.EXECUTION)
BUILT_IN: dict[str, tuple[str, Sequence[Need]]] = {
    "rewards.Answer": ("The final answer's F1 or exact match against the gold answer.", _ANSWERED),
    "rewards.AnswerGain": (
        "How much likelier the steps' passages make the gold answer to the executor, in nats.",
        (Need.ANSWER, Need.SEARCHES),
    ),
    "rewards.Format": ("1 for a valid plan, and else 0.", ()),
    "rewards.GoldRank": (
        "The mean, over the gold passages, of 1 divided by each one's best rank in the plan's searches.",
        (Need.SUPPORTS, Need.SEARCHES),
    ),
    "rewards.Judge": ("1 if a model takes the final answer to mean the same as the gold answer.", _ANSWERED),
    "rewards.MatchingF1": (
        "The F1 of the plan's steps that are at least the threshold alike to a gold step.",
        _PLANNED,
    ),
    "rewards.PlanQuality": (
        "How alike the plan is to the gold plan, in shape and in each step's meaning. One wrong step sinks it.",
        _PLANNED,
    ),
    "rewards.Process": ("The share of the steps that a process reward model finds good.", (Need.EXECUTION,)),
    "rewards.Semantic": (
        "The mean, over the gold steps, of how alike in meaning the plan's matching step is.",
        _PLANNED,
    ),
    "rewards.Structure": (
        "exp(-d), for the edit distance d between the graphs of the plan and the gold plan.",
        _PLANNED,
    ),
    "rewards.Subgoal": (
        "The mean, over the gold steps, of the F1 of the answer that the plan's matching step got.",
        (Need.GOLD_PLAN, Need.SUB_ANSWERS, Need.READING),
    ),
    "rewards.SupportRecall": (
        "The share of the gold passages that the plan's searches found.",
        (Need.SUPPORTS, Need.SEARCHES),
    ),
    "rewards.Thrift": ("1 for a valid plan, less a cost for each step and each search.", (Need.SEARCHES,)),
}
"""What each built-in term gives, and the labels that it needs. Runs of every release are explained by it."""
_LABELS: dict[str, str] = {
    Need.GOLD_PLAN: "a gold plan",
    Need.SUB_ANSWERS: "gold answers to its steps",
    Need.ANSWER: "a gold answer",
    Need.SUPPORTS: "gold passages",
    **dict.fromkeys((Need.SEARCHES, Need.READING, Need.EXECUTION), "evidence in the corpus"),
}
_SCHEDULES = {"rewards.Sigmoid": "a sigmoid", "rewards.Linear": "a straight line", "rewards.Cosine": "a cosine"}


@dataclass(frozen=True)
class Explanation:
    """The reward and the algorithm of some arms, in words."""

    arms: list[str]
    terms: dict[str, str]
    algorithm: str


def explanations(arms: Mapping[str, Sequence[FinishedRun]]) -> list[Explanation]:
    """Return an explanation for each arm with RL or with scored episodes. Arms that agree share one."""
    found: dict[str, Explanation] = {}
    for arm, runs in arms.items():
        run = runs[0]
        steps = [line for member in runs for line in member.rl_steps]
        scored = [name for rows in run.sets.values() for line in rows[run.method][:1] for name in line.get("terms", ())]
        names = reward_terms(steps[0]) if steps else scored
        terms = {name: _definition(name, run, steps) for name in names}
        words = " ".join(_algorithm(run.algorithm)) if run.algorithm else ""
        if terms:
            found.setdefault(repr((terms, words)), Explanation([], terms, words)).arms.append(arm)
    return list(found.values())


def meaning(term: Term | None) -> str:
    """Say what a term gives, with those of its settings that are numbers or switches."""
    if not term or "_target_" not in term.node:
        return "The run's reward has its own class, which does not describe this term."
    target = term.node["_target_"]
    shown = [f"{key}={value}" for key, value in term.node.items() if isinstance(value, int | float) or key == "metric"]
    settings = f" Settings: {', '.join(shown)}." if shown else ""
    if target in BUILT_IN:
        return BUILT_IN[target][0] + settings
    return f"{term.description or 'The run has stored no docstring for it.'} It is computed by {target}.{settings}"


def val_note(run: FinishedRun, whose: str) -> str:
    """Say why the reward on val is not that of training, in the run's numbers. `whose` says which run it is."""
    note = "Val's plans are greedy and scored at the first weights, while training's are sampled. Terms that cannot "
    note += "score a question add 0, so the two also differ by their questions' labels."
    steps = run.rl_steps
    val = [line for line in run.metrics if line["stage"] == "rl" and "val_score" in line]
    shares = {term: _share(steps, term) for term in (reward_terms(steps[0]) if steps else ())}
    if val and (partial := [f"{term} {share:.0%}" for term, share in shares.items() if share < 0.995]):
        parts = (steps[0][f"weight/{t}"] * val[-1].get(f"val_reward/{t}", 0) * share for t, share in shares.items())
        note += (
            f" Some terms scored only part of training's questions: {', '.join(partial)}. On those shares, val's "
            f"{val[-1]['val_score']:.2f} at step {val[-1]['step']}{whose} would be {sum(parts):.2f}."
        )
    return note


def _definition(name: str, run: FinishedRun, steps: Sequence[Line]) -> str:
    term = run.terms.get(name)
    sentences = [meaning(term), _questions(term)]
    if steps:
        sentences.append(f"It scored {_share(steps, name):.0%} of RL's questions.")
        first, last = (line[f"weight/{name}"] for line in (steps[0], steps[-1]))
        annealed = f"annealed{_curve(term.schedule) if term else ''} from {first:.3g} at step {steps[0]['step']}"
        constant = len({line[f"weight/{name}"] for line in steps}) == 1
        weight = f"{first:.3g}" if constant else f"{annealed} to {last:.2g} at step {steps[-1]['step']}"
        sentences.append(f"Its weight is {weight}.")
        if term and _curve(term.schedule) and run.algorithm and steps[-1]["step"] < run.algorithm.steps:
            sentences.append(f"Its schedule runs on to step {run.algorithm.steps}.")
    elif term:
        sentences.append(f"Its weight is {term.weight:g}.")
    return " ".join(filter(None, sentences))


def _questions(term: Term | None) -> str:
    """Say which questions a term applies to, if that is known."""
    if not term or (needs := BUILT_IN.get(term.node.get("_target_", ""), ("", term.needs))[1]) is None:
        return ""
    labels = [words for need, words in _LABELS.items() if need in needs]
    return f"It applies to {'questions with ' + ' and '.join(dict.fromkeys(labels)) if labels else 'every question'}."


def _share(steps: Sequence[Line], term: str) -> float:
    return fmean(scored_share(line, term) for line in steps)


def _curve(schedule: Mapping[str, Any]) -> str:
    target = schedule.get("_target_")
    return f" along {_SCHEDULES.get(target, target)}" if target else ""


def _algorithm(algorithm: Algorithm) -> Iterator[str]:
    """Yield sentences on how advantages come about, and on all else that enters an update."""
    yield f"The algorithm is {algorithm.name}. It samples a group of {algorithm.samples} plans for each question."
    if algorithm.execute_share < 1:
        yield f"Terms that run a plan scored at most {algorithm.execute_share:.0%} of a step's questions."
    if not algorithm.compose:
        yield "In training, a plan's answer is that of its last step, while val and eval compose a final answer."
    if algorithm.extensions:
        yield "The best plan is also tried with a further step, and replaces the worst if it then earns more."
    if algorithm.custom_advantage:
        yield f"Advantages come from {algorithm.custom_advantage}, which the report does not run."
    else:
        reward = "sum of weighted terms, each standardised in its group," if algorithm.normalize_terms else "reward"
        mean = "the group's mean" if algorithm.baseline == "mean" else "the mean of the others in its group"
        spread = ", divided by the group's standard deviation" if algorithm.scale_advantages else ""
        yield f"A plan's advantage is its {reward} less {mean}{spread}."
    if algorithm.step_credit:
        yield "With step credit, a step's tokens also get what it earned above the group's steps at the same position."
    if algorithm.scale_by_batch:
        yield "A batch's advantages are then divided by its scale, which is their root mean square in untied groups."
    if algorithm.max_draws > 1:
        yield f"Tied groups are dropped, and a step draws questions up to {algorithm.max_draws} times."
    if algorithm.replayed_plans:
        yield (
            f"Each update also imitates up to {algorithm.replayed_plans} earlier plans that were best in their groups, "
            "which changes no advantage shown here."
        )
    if algorithm.kl_weight:
        yield f"A KL penalty of {algorithm.kl_weight:g} enters the loss, and not the advantages."
