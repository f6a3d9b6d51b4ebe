"""The figures of training. Each point says how many questions or tokens it rests on."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from statistics import fmean

from apex.analysis.finished_run import Arms, FinishedRun
from apex.analysis.report.figure import INK, Plot, Series, axis, colour, line, trace
from apex.analysis.tables import label
from apex.analysis.trouble import Line, contributions, fixed_rewards, reward_terms, scored_share

_CURVES = (
    ("rl", "val_score", "RL: reward on val", "Greedy plans, at the first weights. The best step's weights are kept."),
    (
        "rl",
        "val_f1",
        "RL: answer F1 on val, %",
        "Greedy plans, answered as in evaluation. It is the same measure under any reward.",
    ),
    ("rl", "val_reward/answer", "RL: the answer term on val", ""),
    ("rl", "format_rate", "RL: valid plans, %", ""),
    ("rl", "tied_groups", "RL: tied groups, %", "A group whose plans all earn the same teaches nothing."),
    ("rl", "entropy", "RL: entropy per token", "Near 0, the samples of a question are all alike."),
    ("rl", "kl", "RL: KL from the warm start", ""),
    ("more_sft", "loss", "More SFT: loss", ""),
    ("warm_start", "loss", "Warm start: loss", ""),
    ("warm_start", "val_score", "Warm start: token accuracy on val, %", ""),
    ("executor", "loss", "Executor, on steps: loss", ""),
    ("composer", "loss", "Executor, on final answers: loss", ""),
    ("controller", "reward", "Search controller: reward", ""),
)
_BOOKKEEPING = ("stage", "step", "seconds", "tokens", "learning_rate", "grad_norm", "skipped_updates")
"""Every other metric of a stage that `_CURVES` does not list gets a curve."""
_MOST_POINTS = 1000
Reading = Callable[[FinishedRun, Line], tuple[float, str] | None]
"""Gives a step's value with the words for its sample size, or None if the step has no such value."""
Curve = dict[int, list[tuple[float, str]]]
"""Each seed's reading, by step."""


def training(arms: Arms) -> list[Plot]:
    """Plot the reward and its terms, and then each stage's metrics."""
    lines = [own for runs in arms.values() for run in runs for own in run.metrics]
    logged = dict.fromkeys((own["stage"], key) for own in lines for key in own if key != "kl" or own[key])
    known = {stage for stage, *_ in _CURVES}
    others = [(s, k, f"{label(s)}: {label(k)}", "") for s, k in logged if s not in known and k not in _BOOKKEEPING]
    note = "Each term keeps its first weight. Every step draws other questions, so read the trend and not one point."
    fixed = {arm: list(map(_with_fixed_rewards, runs)) for arm, runs in arms.items()}
    plots = [_panel(fixed, "rl", partial(_metric, "reward", 1), "RL: reward at fixed weights", note)]
    plots += [plot for arm, runs in arms.items() for plot in _parts(f", {arm}" if len(arms) > 1 else "", runs)]
    for term in dict.fromkeys(term for own in lines if own["stage"] == "rl" for term in reward_terms(own)):
        plots.append(_panel(arms, "rl", partial(_term, term), f"Reward term: {term}", _coverage(lines, term)))
    for stage, key, title, note in (curve for curve in (*_CURVES, *others) if curve[:2] in logged):
        plots.append(_panel(arms, stage, partial(_metric, key, 100 if title.endswith("%") else 1), title, note))
    return list(filter(None, plots))


def _parts(suffix: str, runs: Sequence[FinishedRun]) -> Iterator[Plot]:
    """Plot the reward that RL trained on, over bars of what each term added to it."""
    if not (total := _curve(runs, "rl", partial(_metric, "reward", 1))):
        return
    series: list[Series] = []
    for term in dict.fromkeys(term for own in runs[0].metrics if own["stage"] == "rl" for term in reward_terms(own)):
        curve, ink = _curve(runs, "rl", partial(_part, term)), colour(len(series))
        means = [fmean(value for value, _ in own) for own in curve.values()]
        bars = trace(list(curve), means, _tips(term, curve), type="bar", marker={"color": ink, "opacity": 0.75})
        series.append(Series(term, ink, [bars]))
    note = (
        "The bars add up to the total. Where a term's weight is annealed away, the total falls though no plan is worse."
    )
    layout = {"barmode": "relative", "xaxis": axis("step")}
    yield Plot(f"RL: reward as trained on{suffix}", [*series, _line("total", INK, total)], layout, note)


def _panel(arms: Arms, stage: str, read: Reading, title: str, note: str) -> Plot | None:
    curves = {arm: curve for arm, runs in arms.items() if (curve := _curve(runs, stage, read))}
    if not curves:
        return None
    first = next(iter(curves.values()))
    if len(curves) == len(arms) and all(curve == first for curve in curves.values()):
        series = [_line("all arms" if len(arms) > 1 else "", colour(0), first)]
    else:
        series = [_line(arm, colour(list(arms).index(arm)), curve) for arm, curve in curves.items()]
    ticks = {"tickvals": list(first)} if len(first) < 8 else {}
    return Plot(title, series, {"xaxis": axis("step", **ticks)}, note)


def _curve(runs: Sequence[FinishedRun], stage: str, read: Reading) -> Curve:
    curve = defaultdict(list)
    for run in runs:
        for own in run.metrics:
            if own["stage"] == stage and (found := read(run, own)):
                curve[own["step"]].append(found)
    return dict(sorted(curve.items())[:: 1 + len(curve) // _MOST_POINTS])


def _line(name: str, ink: str, curve: Curve) -> Series:
    return line(name, ink, {step: [value for value, _ in own] for step, own in curve.items()}, _tips(name, curve))


def _tips(name: str, curve: Curve) -> list[str]:
    tips = []
    for step, own in curve.items():
        values, sizes = zip(*own, strict=True)
        size = f"{len(own)} seeds, from {min(values):.3g} to {max(values):.3g}; the first has " * (len(own) > 1)
        tips.append(
            f"{name}{', ' * bool(name)}step {step}: {fmean(values):.3g}" + f" ({size}{sizes[0]})" * bool(sizes[0])
        )
    return tips


def _metric(key: str, scale: float, run: FinishedRun, own: Line) -> tuple[float, str] | None:
    if own.get(key) is None:
        return None
    if key.startswith("val_"):
        return scale * own[key], f"val, which has {run.val_size} questions"
    size = f"{own['groups']} questions" if "groups" in own else f"{own['tokens']} tokens" if "tokens" in own else ""
    return scale * own[key], size


def _with_fixed_rewards(run: FinishedRun) -> FinishedRun:
    """Return the run with only its steps of RL, each with its reward at fixed weights."""
    steps = [own for own in run.metrics if own["stage"] == "rl" and reward_terms(own)]
    return replace(run, metrics=[{**own, "reward": r} for own, r in zip(steps, fixed_rewards(steps), strict=True)])


def _term(term: str, run: FinishedRun, own: Line) -> tuple[float, str] | None:
    return None if own.get(f"reward/{term}") is None else (own[f"reward/{term}"], _scored(own, term))


def _part(term: str, run: FinishedRun, own: Line) -> tuple[float, str] | None:
    return (contributions(own)[term], _scored(own, term)) if f"weight/{term}" in own else None


def _scored(own: Line, term: str) -> str:
    count = f"{scored_share(own, term) * own['groups']:.0f} of {own['groups']} questions" if "groups" in own else ""
    return ", ".join(filter(None, (count, f"weight {own[f'weight/{term}']:.2g}")))


def _coverage(lines: Sequence[Line], term: str) -> str:
    """Say so if a term scores only some of a step's questions."""
    steps = [own for own in lines if own.get(f"reward/{term}") is not None and "groups" in own]
    if all(scored_share(own, term) == 1 for own in steps):
        return "The term's mean, before its weight."
    counts = [round(scored_share(own, term) * own["groups"]) for own in steps]
    some = f"{min(counts)} to {max(counts)}" if min(counts) < max(counts) else str(counts[0])
    return (
        f"The term's mean, before its weight. A point rests on only {some} of a step's {steps[0]['groups']} questions."
    )
